#pragma once

#include <cstdint>
#include <fstream>
#include <vector>

#include "neurocensus/counts.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

/// One cell's non-zero counts, by increasing gene.
struct Row {
  const std::int32_t* genes = nullptr;
  const float* values = nullptr;
  std::int64_t size = 0;
};

/// Counts that can be read a cell at a time, from many threads.
class Rows {
 public:
  /// Room for reading one row. Each thread needs its own.
  struct alignas(64) Buffer {
    std::vector<std::int32_t> genes;
    std::vector<float> values;
    /// For rows on disk: an open file and its bytes, for the values and for the indices.
    struct Stream {
      std::filebuf file;
      std::vector<std::int64_t> words;
    } streams[2];
  };

  Rows() = default;
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  virtual ~Rows() = default;

  [[nodiscard]] virtual std::int64_t num_cells() const = 0;
  [[nodiscard]] virtual std::int64_t num_genes() const = 0;

  /// At least the size of the cell's row, without reading it if possible.
  [[nodiscard]] virtual std::int64_t size_bound(std::int64_t cell, Buffer& buffer) const = 0;

  /// The row is valid until `buffer` is used again. Throws `std::invalid_argument` on bad counts.
  [[nodiscard]] virtual Row read(std::int64_t cell, Buffer& buffer) const = 0;
};

/// Reads checked rows from counts in memory, of any layout and element type.
///
/// Sorted 32-bit CSR is read in place. CSC is transposed once, on construction.
class RowReader final : public Rows {
 public:
  /// `first_cell` is added to cell numbers in error messages.
  explicit RowReader(const CountsView& counts, std::int64_t first_cell = 0,
                     const Execution& execution = {});

  [[nodiscard]] std::int64_t num_cells() const override { return counts_.num_cells; }
  [[nodiscard]] std::int64_t num_genes() const override { return counts_.num_genes; }
  [[nodiscard]] std::int64_t size_bound(std::int64_t cell, Buffer& buffer) const override;
  [[nodiscard]] Row read(std::int64_t cell, Buffer& buffer) const override;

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

/// Converts, checks and sorts one cell's stored entries. `cell` is for error messages.
[[nodiscard]] Row checked_row(const ArrayView& values, const ArrayView& indices,
                              std::int64_t num_genes, std::int64_t cell, Rows::Buffer& buffer);

}  // namespace neurocensus
