#include <algorithm>
#include <utility>

#include "counts/scaled.hpp"
#include "neurocensus/embedding.hpp"

namespace neurocensus {

std::vector<std::int32_t> variable_genes(const CellBlock& cells, std::int64_t count,
                                         const Execution& execution) {
  const auto& [counts, depths, groups] = cells;
  check_depths(depths, counts.num_cells);
  require(count > 0, "The number of genes must be positive.");
  const SpaceOptions model;
  const ColumnMoments moments =
      column_moments(MemorySource(counts), depths, stabiliser(model.dispersion, model.pseudocount),
                     Runner(execution));

  std::vector<std::pair<double, std::int32_t>> by_mean;
  for (std::int32_t gene = 0; gene < counts.num_genes; ++gene) {
    if (moments.means[gene] > 0) by_mean.emplace_back(moments.means[gene], gene);
  }
  std::sort(by_mean.begin(), by_mean.end());

  // Noise is taken as the median variance of the genes of most similar mean.
  constexpr std::int64_t reach = 100;
  std::vector<std::pair<double, std::int32_t>> by_excess;
  std::vector<double> window;
  for (std::int64_t i = 0; i < length(by_mean); ++i) {
    window.clear();
    for (auto j = std::max(i, reach) - reach; j < std::min(i + reach + 1, length(by_mean)); ++j) {
      window.push_back(moments.variances[by_mean[j].second]);
    }
    const auto median = window.begin() + length(window) / 2;
    std::nth_element(window.begin(), median, window.end());
    by_excess.emplace_back(*median - moments.variances[by_mean[i].second], by_mean[i].second);
  }
  std::sort(by_excess.begin(), by_excess.end());

  std::vector<std::int32_t> genes(std::min(count, length(by_excess)));
  for (std::int64_t i = 0; i < length(genes); ++i) genes[i] = by_excess[i].second;
  std::sort(genes.begin(), genes.end());
  return genes;
}

}  // namespace neurocensus
