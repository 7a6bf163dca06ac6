#pragma once

#include <cstdint>
#include <vector>

#include "counts/source.hpp"

namespace neurocensus {

/// Reads checked rows from counts in memory, of any layout and element type.
///
/// Sorted 32-bit CSR is read in place. CSC is transposed once, on construction.
class MemorySource final : public LocalSource {
 public:
  /// `first_cell` is added to cell numbers in error messages.
  explicit MemorySource(const CountsView& counts, std::int64_t first_cell = 0,
                        const Execution& execution = {});

  [[nodiscard]] std::int64_t num_cells() const override { return counts_.num_cells; }
  [[nodiscard]] std::int64_t num_genes() const override { return counts_.num_genes; }
  [[nodiscard]] std::int64_t size_bound(std::int64_t cell, Buffer& buffer) const override;
  void read(const CellList& cells, std::int64_t begin, std::int64_t end, Buffer& buffer,
            const Visit& visit) const override {
    for (auto i = begin; i < end; ++i) visit(i, read(cells[i], buffer));
  }
  /// The row is valid until `buffer` is used again.
  [[nodiscard]] Row read(std::int64_t cell, Buffer& buffer) const;

 private:
  void transpose(const Runner& runner);
  Row read_dense(std::int64_t cell, Buffer& buffer) const;

  CountsView counts_;
  std::int64_t first_cell_;
  std::vector<std::int64_t> offsets_;
  std::vector<std::int32_t> transposed_genes_;
  std::vector<float> transposed_values_;
};

[[nodiscard]] std::int64_t element_size(ElementType type);

/// Throws unless `offsets` rise from 0 or more to at most `num_values`.
void check_offsets(const std::vector<std::int64_t>& offsets, std::int64_t num_values);

/// Converts, checks and sorts the stored entries in [begin, end). `cell` is for error messages.
[[nodiscard]] Row checked_row(ArrayView values, ArrayView indices, std::int64_t begin,
                              std::int64_t end, std::int64_t num_genes, std::int64_t cell,
                              LocalSource::Buffer& buffer);

}  // namespace neurocensus
