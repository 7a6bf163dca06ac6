#include "separation/lines.hpp"

#include <algorithm>

namespace neurocensus {
namespace {

/// A gene counts once it differs by this many squared standard errors, and then by little at first.
constexpr float threshold = 6;
constexpr float min_variance = 0.01F;

}  // namespace

Lines::Lines(const Profiles& profiles, const Profile& from, const Runner& runner)
    : profiles_(&profiles),
      kernels_(kernels::select<kernels::Points>(runner.instruction_set())),
      from_(profiles.roots(from, kernels_)),
      roots_(profiles.num_genes(), profiles.typical_depth, profiles.quantum) {}

float& Lines::weight(std::int32_t gene) {
  if (roots_.slots[gene] < 0) {
    roots_.add(gene, profiles_->levels[gene]);
    table_.emplace_back();
  }
  return table_[roots_.slots[gene]][count_];
}

void Lines::add(const Profile& to) {
  RootMoments end = profiles_->roots(to, kernels_);
  const std::int64_t size = length(end.means);
  std::vector<float>& steps = end.means;
  std::vector<float>& weights = end.variances;
  for (std::int64_t g = 0; g < size; ++g) {
    const float step = steps[g] -= from_.means[g];
    // As if the two had one variance, which the larger group knows better.
    const float noise = from_.variances[g] * end.error + end.variances[g] * from_.error;
    const float variance = (from_.variances[g] + end.variances[g]) / 2 + min_variance;
    const float chance = threshold * std::max(noise, variance * (from_.error + end.error));
    weights[g] = std::max(step * step - chance, 0.0F) * step / ((step * step + 1e-12F) * variance);
  }
  const float span = kernels_.dot(weights.data(), steps.data(), size);
  origins_[count_] =
      span > 0 ? kernels_.dot(weights.data(), from_.means.data(), size) / span : -0.5F;
  for (std::int32_t g = 0; span > 0 && g < size; ++g) {
    if (weights[g] != 0) weight(g) = weights[g] / span;
  }
  ++count_;
}

void Lines::add(const std::vector<std::int32_t>& genes, const std::vector<float>& weights) {
  for (std::size_t i = 0; i < genes.size(); ++i) weight(genes[i]) = weights[i];
  ++count_;
}

Point Lines::place(Row row, float depth, std::int32_t batch, RootTaker& taker) const {
  return taker.project(table_, taker.take(roots_, row, depth, profiles_->factors_of(batch))) -
         origins_;
}

}  // namespace neurocensus
