#pragma once

#include <cstdint>
#include <vector>

#include "mixture/dataset.hpp"

namespace neurocensus::paper {

/// Counts scaled to the mean total, by cell and by gene. Only the cells and genes in use are here,
/// numbered anew.
///
/// Values are multiples of 2^-20, so that sums in double precision are exact in any order.
struct Scaled {
  struct Entry {
    float value;
    std::int32_t cell;
  };

  CellList cells;                   ///< In the data set.
  std::vector<std::int32_t> genes;  ///< In the data set: those with any count.
  double mean_total = 0;
  Sample rows;
  std::vector<std::int64_t> column_starts;
  std::vector<Entry> columns;  ///< Each gene's non-zeros, by increasing value.

  /// Throws if the counts would take more than `max_memory` bytes, unless that is 0.
  Scaled(const Dataset& data, std::int64_t max_memory, const Runner& runner);

  [[nodiscard]] std::int32_t num_cells() const { return static_cast<std::int32_t>(cells.size()); }
  [[nodiscard]] std::int32_t num_genes() const { return static_cast<std::int32_t>(genes.size()); }

  /// Adds `sign` times a cell's counts to `sums`, which has one entry per gene.
  void add_cell(std::int32_t cell, double sign, double* sums) const;
};

/// The positions of the `count` largest gains, ascending. Ties go to the earlier position.
/// It is quicker with a `guess` of as many positions, such as the answer for similar gains.
[[nodiscard]] std::vector<std::int32_t> largest(const std::vector<double>& gains,
                                                std::int32_t count,
                                                const std::vector<std::int32_t>& guess = {});

/// A group's term in the E step, for a gene whose counts sum to `sum` in `cells` cells.
struct GeneTerm {
  double log_p;
  double zero;  ///< r ln(1 - p)
  GeneTerm(double sum, double cells);
};

constexpr int max_iterations = 100;

}  // namespace neurocensus::paper
