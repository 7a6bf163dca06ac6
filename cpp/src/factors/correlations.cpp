#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "counts/scaled.hpp"
#include "neurocensus/factors.hpp"

namespace neurocensus {
namespace {

/// Sorts (value, item) pairs, and calls `visit(item, rank)`. Ties share their mean rank, and
/// ranks are measured from the middle of `total` items, the rest of which are all lower.
template <class Value, class Visit>
void visit_ranks(std::vector<std::pair<Value, std::int32_t>>& pairs, std::int64_t total,
                 const Visit& visit) {
  std::sort(pairs.begin(), pairs.end());
  const std::int64_t size = length(pairs);
  for (std::int64_t first = 0, last = 0; first < size; first = last) {
    while (last < size && pairs[last].first == pairs[first].first) ++last;
    const double rank = static_cast<double>(first + last + total - 2 * size) / 2;
    for (std::int64_t i = first; i < last; ++i) visit(pairs[i].second, rank);
  }
}

}  // namespace

std::vector<double> rank_correlations(const CellBlock& cells, const std::vector<double>& values,
                                      const Execution& execution) {
  const auto& [counts, depths, groups] = cells;
  const std::int64_t size = counts.num_cells;
  check_depths(depths, size);
  require(length(values) == size &&
              std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); }),
          "There must be one finite value for each cell.");
  std::vector<std::pair<double, std::int32_t>> sorted(size);
  for (std::int32_t cell = 0; cell < size; ++cell) sorted[cell] = {values[cell], cell};
  std::vector<double> ranks(size);
  double variance = 0;
  visit_ranks(sorted, size, [&](std::int32_t cell, double rank) {
    ranks[cell] = rank;
    variance += rank * rank;
  });

  const Runner runner(execution);
  const SparseRows by_gene =
      transposed(transform_cells(MemorySource(counts), sequence(size), depths, unchanged, runner));
  std::vector<double> result(counts.num_genes, std::numeric_limits<double>::quiet_NaN());
  runner.for_each(counts.num_genes, [&](std::int64_t gene, int) {
    const Row row = by_gene.row(gene);
    std::vector<std::pair<float, std::int32_t>> pairs(row.size);
    for (std::int64_t i = 0; i < row.size; ++i) pairs[i] = {row.values[i], row.genes[i]};
    // The zeros are one tie. Centred ranks sum to 0, which gives their share of the covariance.
    const double zero_rank = -static_cast<double>(row.size) / 2;
    double squares = static_cast<double>(size - row.size) * zero_rank * zero_rank;
    double covariance = 0;
    visit_ranks(pairs, size, [&](std::int32_t cell, double rank) {
      squares += rank * rank;
      covariance += (rank - zero_rank) * ranks[cell];
    });
    if (squares * variance > 0) result[gene] = covariance / std::sqrt(squares * variance);
  });
  return result;
}

}  // namespace neurocensus
