#include "neurocensus/model.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <string>

namespace neurocensus {
namespace {

void check(bool condition, const std::string& what) {
  if (!condition) throw std::invalid_argument("The model is damaged: check its " + what + ".");
}

template <class T>
bool all_within(const std::vector<T>& values, double low, double high) {
  return std::all_of(values.begin(), values.end(), [&](T v) { return v >= low && v <= high; });
}

}  // namespace

void Model::validate() const {
  constexpr double tiny = 1e-36;
  constexpr double huge = 1e30;
  const auto size = static_cast<std::size_t>(num_genes);
  check(!priors.empty() && all_within(priors, tiny, 1), "priors");
  check(num_genes > 0 && means.size() == priors.size() * size && all_within(means, tiny, huge),
        "means");
  check(dispersions.size() == size && all_within(dispersions, 1e-6, 1e6), "dispersions");
  check(depth_weights.size() == size && all_within(depth_weights, 0, huge), "depth weights");
  check(batch_factors.size() % size == 0 && all_within(batch_factors, 1e-4, 1e4), "batch factors");
  check(all_within(genes, 0, static_cast<double>(num_genes - 1)) &&
            std::adjacent_find(genes.begin(), genes.end(), std::greater_equal<>()) == genes.end(),
        "selected genes");
  check(typical_depth > 0 && std::isfinite(typical_depth), "typical depth");
  check(misfit_limits.empty() || misfit_limits.size() == priors.size(), "misfit limits");
  const auto optional = [](const std::vector<float>& values, std::size_t count, double low) {
    return values.empty() || (values.size() == count && all_within(values, low, huge));
  };
  check(optional(variation.sizes, priors.size(), 1) &&
            optional(variation.depths, priors.size(), tiny) &&
            optional(variation.ratios, size, 0) &&
            optional(variation.loadings, size * Variation::num_factors, -huge) &&
            variation.temperature > 0 && variation.temperature < huge,
        "variation");
}

Model Model::for_genes(const std::vector<std::int32_t>& source) const {
  validate();
  if (!all_within(source, -1, static_cast<double>(num_genes - 1))) {
    throw std::invalid_argument("A gene is not in the model.");
  }
  const auto pick = [&](const std::vector<float>& table, float unknown) {
    std::vector<float> picked;
    for (std::size_t row = 0; row < table.size(); row += num_genes) {
      for (const std::int32_t g : source) picked.push_back(g < 0 ? unknown : table[row + g]);
    }
    return picked;
  };
  Model result{
      static_cast<std::int64_t>(source.size()),
      priors,
      pick(means, 1),
      pick(dispersions, 1),
      pick(depth_weights, 0),
      pick(batch_factors, 1),
      {},
      typical_depth,
      rescale,
      misfit_limits,
      {variation.sizes, variation.depths, pick(variation.ratios, 1), {}, variation.temperature}};
  for (std::size_t i = 0; i < source.size() && !variation.loadings.empty(); ++i) {
    const auto row = variation.loadings.begin() + std::max(source[i], 0) * Variation::num_factors;
    result.variation.loadings.insert(result.variation.loadings.end(), row,
                                     row + Variation::num_factors);
  }
  std::vector<bool> measured(num_genes);
  for (std::int32_t i = 0; i < result.num_genes; ++i) {
    if (source[i] >= 0) measured[source[i]] = true;
    if (std::binary_search(genes.begin(), genes.end(), source[i])) result.genes.push_back(i);
  }
  // The temperature allows for evidence that genes repeat, and fewer genes repeat less.
  const auto num_measured =
      static_cast<std::size_t>(std::count(measured.begin(), measured.end(), true));
  if (num_measured < genes.size()) {
    const double least = std::min(variation.temperature, 1.5);
    const double share = static_cast<double>(num_measured) / static_cast<double>(genes.size());
    result.variation.temperature = least + (variation.temperature - least) * std::sqrt(share);
  }
  // Depth now comes from the measured genes, which are a different share of each cluster.
  double lost_share = 0;
  for (std::int32_t k = 0; k < num_clusters(); ++k) {
    double whole = 0;
    double kept = 0;
    for (std::int64_t g = 0; g < num_genes; ++g) {
      const double term = static_cast<double>(depth_weights[g]) * means[k * num_genes + g];
      whole += term;
      kept += measured[g] ? term : 0;
    }
    if (kept == 0) throw std::invalid_argument("The counts have none of the model's genes.");
    for (std::int64_t i = 0; i < result.num_genes; ++i) {
      result.means[k * result.num_genes + i] *= static_cast<float>(whole / kept);
    }
    if (!variation.depths.empty()) result.variation.depths[k] *= static_cast<float>(kept / whole);
    lost_share += priors[k] * (1 - kept / whole);
  }
  result.typical_depth *= std::max(1 - lost_share, 1e-9);
  return result;
}

}  // namespace neurocensus
