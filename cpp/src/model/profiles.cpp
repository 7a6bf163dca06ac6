#include "model/profiles.hpp"

#include <algorithm>
#include <cmath>

#include "counts/genes.hpp"
#include "kernels/dispatch.hpp"
#include "runtime/random.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t genes_per_task = 1024;
/// A root's variance is taken as at least this, so that no rare gene looks like a perfect marker.
constexpr float min_variance = 0.02F;
constexpr std::ptrdiff_t max_telling_genes = 3000;
/// A sketch has as many coordinates as keep all distances within this many products.
constexpr double max_products = 2e9;
constexpr double min_coordinates = 256;

/// The genes whose chi-squared between the groups is most beyond chance.
std::vector<std::int32_t> telling_genes(const Profiles& profiles, const Runner& runner) {
  std::vector<float> chi2(profiles.num_genes());
  double total = 0;
  for (const Profile& group : profiles.groups) total += group.depth;
  runner.for_ranges(profiles.num_genes(), genes_per_task, [&](auto begin, auto end, int) {
    std::vector<float> means(end - begin);
    for (const Profile& group : profiles.groups) {
      const auto share = static_cast<float>(group.depth / total);
      for (auto g = begin; g < end; ++g) means[g - begin] += share * group.rates[g];
    }
    for (const Profile& group : profiles.groups) {
      const auto depth = static_cast<float>(group.depth / profiles.quantum);
      const auto spread = static_cast<float>(group.square_depth / group.depth / profiles.quantum);
      for (auto g = begin; g < end; ++g) {
        const float mean = means[g - begin];
        const float excess = depth * (group.rates[g] - mean);
        chi2[g] +=
            excess * excess / ((depth * mean + 1) * (1 + mean * spread * profiles.dispersions[g]));
      }
    }
  });
  const auto freedom = static_cast<float>(profiles.size() - 1);
  return strongest(chi2, freedom + 2 * std::sqrt(2 * freedom), max_telling_genes);
}

}  // namespace

void Profile::add(const Profile& other) {
  rates.resize(other.rates.size());
  cells += other.cells;
  depth += other.depth;
  square_depth += other.square_depth;
  const auto share = static_cast<float>(other.depth / depth);
  for (std::size_t g = 0; g < rates.size(); ++g) rates[g] += share * (other.rates[g] - rates[g]);
}

std::vector<double> Profiles::cells() const {
  std::vector<double> sizes;
  for (const Profile& group : groups) sizes.push_back(group.cells);
  return sizes;
}

RootMoments Profiles::roots(const Profile& group, const kernels::Points& kernels) const {
  RootMoments result{std::vector<float>(group.rates.size()),
                     std::vector<float>(group.rates.size())};
  kernels.root_moments(group.rates.data(), dispersions.data(), scale(), num_genes(),
                       result.means.data(), result.variances.data());
  result.error = static_cast<float>(
      std::max(typical_depth / group.depth, group.square_depth / (group.depth * group.depth)));
  return result;
}

void Profiles::find_levels(const Runner& runner) {
  levels.assign(num_genes(), 0);
  runner.for_ranges(num_genes(), genes_per_task, [&](auto begin, auto end, int) {
    std::vector<float> totals(end - begin, 1e-20F);
    for (const Profile& group : groups) {
      const auto cells = static_cast<float>(group.cells);
      for (auto g = begin; g < end; ++g) {
        totals[g - begin] += cells * group.rates[g];
        levels[g] += cells * group.rates[g] * group.rates[g];
      }
    }
    for (auto g = begin; g < end; ++g) levels[g] *= scale() / totals[g - begin];
  });
}

std::vector<float> effects(const RootMoments& from, const RootMoments& to, float slack) {
  const float allowance = slack * std::sqrt(from.error + to.error);
  std::vector<float> result(from.means.size());
  for (std::size_t g = 0; g < result.size(); ++g) {
    const float effect = (to.means[g] - from.means[g]) /
                         std::sqrt((from.variances[g] + to.variances[g]) / 2 + min_variance);
    result[g] = effect - std::min(std::max(effect, -allowance), allowance);
  }
  return result;
}

Sketch sketch(const Profiles& profiles, bool of_roots, const Runner& runner,
              const std::vector<Profile>& extras) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  const auto genes = telling_genes(profiles, runner);
  const std::int64_t count = profiles.size() + length(extras);
  const auto width = static_cast<std::int64_t>(std::min<double>(
      std::max(max_products / static_cast<double>(count * count), min_coordinates), length(genes)));
  const auto dispersions = pick(profiles.dispersions, genes);
  const auto moments = [&](std::vector<float> means, float scale) {
    std::vector<float> variances(means.size());
    if (of_roots) {
      kernels.root_moments(std::vector(means).data(), dispersions.data(), scale, length(means),
                           means.data(), variances.data());
    }
    for (std::size_t i = 0; !of_roots && i < means.size(); ++i) {
      means[i] *= scale;
      variances[i] = means[i] * (1 + dispersions[i] * means[i]);
    }
    return std::pair(std::move(means), std::move(variances));
  };
  std::vector<float> weights = moments(pick(profiles.levels, genes), 1).second;
  Random random(0, 0);
  for (float& weight : weights) {
    weight = (random.bits() % 2 == 0 ? 1.0F : -1.0F) / std::sqrt(weight + min_variance);
  }
  Sketch result{std::vector<std::vector<float>>(count), std::vector<float>(count)};
  runner.for_each(count, [&](std::int64_t k, int) {
    const Profile& group = k < profiles.size() ? profiles.groups[k] : extras[k - profiles.size()];
    const auto [means, variances] = moments(pick(group.rates, genes), profiles.scale());
    result.points[k].resize(width);
    for (std::int64_t i = 0; i < length(genes); ++i) {
      result.points[k][i % width] += weights[i] * means[i];
      result.noise[k] += weights[i] * weights[i] * variances[i];
    }
    result.noise[k] *= static_cast<float>(profiles.typical_depth / group.depth);
  });
  return result;
}

Distances distances(const Sketch& sketch, const Runner& runner) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  // About the first point, or the differences would drown in rounding.
  auto points = sketch.points;
  const std::int64_t width = length(points[0]);
  std::vector<double> squares;
  for (auto& point : points) {
    for (std::int64_t i = 0; i < width; ++i) point[i] -= sketch.points[0][i];
    squares.push_back(kernels.dot(point.data(), point.data(), width));
  }
  return all_distances(length(points), runner, [&](std::int64_t i, std::int64_t j) {
    const double all =
        squares[i] + squares[j] - 2 * kernels.dot(points[i].data(), points[j].data(), width);
    return std::max({all - sketch.noise[i] - sketch.noise[j], 0.1 * all, 1e-6});
  });
}

}  // namespace neurocensus
