#pragma once

#include <cstdint>
#include <vector>

#include "kernels/paper.hpp"
#include "mixture/dataset.hpp"

namespace neurocensus::paper {

/// Counts scaled to the mean total. Only the cells and genes in use are here, numbered anew.
///
/// Values are multiples of 2^-20, so that sums in double precision are exact in any order.
struct Scaled {
  CellList cells;  ///< In the data set.
  /// In the data set: those with any count, most widely detected first, to keep hot sums together.
  std::vector<std::int32_t> genes;
  double mean_total = 0;
  Sample rows;  ///< Not in order within a row. A gene that is not in use leaves a stored zero.

  /// Throws if the counts would take more than `max_memory` bytes, unless that is 0.
  Scaled(const Dataset& data, std::int64_t max_memory, const Runner& runner);

  [[nodiscard]] std::int32_t num_cells() const { return static_cast<std::int32_t>(cells.size()); }
  [[nodiscard]] std::int32_t num_genes() const { return static_cast<std::int32_t>(genes.size()); }

  /// Adds `sign` times a cell's counts to `sums`, which has one entry per gene.
  void add_cell(std::int32_t cell, double sign, double* sums) const;
};

/// The positions of the `count` largest gains, ascending. Ties go to the earlier position.
[[nodiscard]] std::vector<std::int32_t> largest(const std::vector<double>& gains,
                                                std::int32_t count, const kernels::Paper& kernels);

/// A group's terms in the E step, for genes whose counts in its `cells` cells add up to `sums`.
struct LogTerms {
  std::vector<double> log_p;
  double zero_term = 0;  ///< The sum of r ln(1 - p).

  LogTerms(const std::vector<double>& sums, double cells, const kernels::Paper& kernels);
};

constexpr int max_iterations = 100;

}  // namespace neurocensus::paper
