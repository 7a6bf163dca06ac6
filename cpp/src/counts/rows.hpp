#pragma once

#include <cstdint>
#include <vector>

#include "neurocensus/counts.hpp"

namespace neurocensus {

/// One cell's non-zero counts, by increasing gene.
struct Row {
  const std::int32_t* genes = nullptr;
  const float* values = nullptr;
  std::int64_t size = 0;
};

/// Reads checked rows from counts of any layout and element type.
///
/// Sorted 32-bit CSR is read in place. CSC is transposed once, on construction.
class RowReader {
 public:
  /// Room for one converted row. Each thread needs its own.
  struct Buffer {
    std::vector<std::int32_t> genes;
    std::vector<float> values;
  };

  /// `first_cell` is added to cell numbers in error messages.
  explicit RowReader(const CountsView& counts, std::int64_t first_cell = 0);
  RowReader(const RowReader&) = delete;
  RowReader& operator=(const RowReader&) = delete;

  [[nodiscard]] std::int64_t num_cells() const { return counts_.num_cells; }
  [[nodiscard]] std::int64_t num_genes() const { return counts_.num_genes; }

  /// The row is valid until `buffer` is used again. Throws `std::invalid_argument` on bad counts.
  [[nodiscard]] Row read(std::int64_t cell, Buffer& buffer) const;

 private:
  void transpose();
  Row read_dense(std::int64_t cell, Buffer& buffer) const;
  Row read_sparse(std::int64_t cell, Buffer& buffer) const;
  Row tidy(Row row, std::int64_t cell, Buffer& buffer) const;

  CountsView counts_;
  std::int64_t first_cell_;
  Buffer transposed_;
  std::vector<std::int64_t> offsets_;
};

}  // namespace neurocensus
