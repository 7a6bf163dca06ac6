#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "counts/dataset.hpp"
#include "kernels/paper.hpp"
#include "neurocensus/model.hpp"
#include "paper/losses.hpp"

namespace neurocensus::paper {

/// A cell that joins a group (sign 1) or leaves it (-1).
struct Transfer {
  std::int32_t cell;
  float sign;
};

/// Counts scaled to the mean total. Only the cells and genes in use are here, numbered anew.
///
/// Values are multiples of 2^-20, so that sums in double precision are exact in any order.
struct Scaled {
  CellList cells;                   ///< In the data set.
  std::vector<std::int32_t> genes;  ///< In the data set: those with any count.
  /// For each gene, a gain that no clustering can exceed. The genes are in falling order of it.
  std::vector<double> gain_bounds;
  double mean_total = 0;
  LeastLosses least_losses;
  SparseRows rows;  ///< Not in order within a row. A gene that is not in use leaves a stored zero.

  /// Throws if the counts would take more than `max_memory` bytes, unless that is 0.
  Scaled(const Dataset& data, std::int64_t max_memory, const Runner& runner);

  [[nodiscard]] std::int32_t num_cells() const { return static_cast<std::int32_t>(cells.size()); }
  [[nodiscard]] std::int32_t num_genes() const { return static_cast<std::int32_t>(genes.size()); }

  /// Adds the counts of the cells that come to `sums`, which has one entry per gene, and subtracts
  /// those of the cells that go.
  void move_cells(const std::vector<Transfer>& transfers, double* sums) const;
};

/// Each gene's log-likelihood, if its counts in `cells` cells add up to `sums`.
[[nodiscard]] std::vector<double> likelihoods(const std::vector<double>& sums, double cells,
                                              const kernels::Paper& kernels);

/// The positions of the `count` largest of `size` gains, ascending. Ties go to the earlier.
[[nodiscard]] std::vector<std::int32_t> largest(const double* gains, std::int64_t size,
                                                std::int32_t count, const kernels::Paper& kernels);

/// A group's terms in the E step, for genes whose counts in its `cells` cells add up to `sums`.
struct LogTerms {
  std::vector<double> log_p;
  double zero_term = 0;  ///< The sum of r ln(1 - p).

  LogTerms(const std::vector<double>& sums, double cells, const kernels::Paper& kernels);
};

constexpr int max_iterations = 100;
constexpr double no_gain = -std::numeric_limits<double>::infinity();

}  // namespace neurocensus::paper
