#include "quality/mixtures.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/dispatch.hpp"
#include "runtime/cholesky.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

constexpr std::size_t max_parents = 16;
/// A further parent must explain this share of what is left.
constexpr double min_gain = 0.03;

/// A cluster as a sum of others, built up by orthogonal matching pursuit. The best match is first.
struct Blend {
  Labels parents;
  std::vector<double> shares;

  Blend(const Sketch& sketch, std::int32_t k, Labels candidates, std::int32_t num_clusters,
        const kernels::Points& kernels) {
    const std::vector<float>& target = sketch.points[k];
    const std::int64_t width = length(target);
    std::vector<float> fit(width);
    std::vector<float> rest = target;
    std::vector<float> step(width);
    const auto dot = [&](const auto& a, const auto& b) -> double {
      return kernels.dot(a.data(), b.data(), width);
    };
    while (parents.size() < max_parents) {
      std::pair<double, std::int32_t> best(-1e30, unassigned);
      for (const std::int32_t other : candidates) {
        if (parents.empty() && other >= num_clusters) continue;
        const auto& point = sketch.points[other];
        const auto& from = parents.empty() ? target : fit;
        for (std::int64_t i = 0; i < width; ++i) step[i] = point[i] - from[i];
        const double along = parents.empty() ? 0 : std::max(dot(step, rest), 0.0);
        best = std::max(best, {parents.empty() ? sketch.noise[other] - dot(step, step)
                                               : along * along / (dot(step, step) + 1e-9),
                               other});
      }
      const double left = dot(rest, rest);
      if (best.second < 0 ||
          (!parents.empty() &&
           best.first < min_gain * std::max(left - sketch.noise[k], 0.2 * left))) {
        break;
      }
      parents.push_back(best.second);
      candidates.erase(std::find(candidates.begin(), candidates.end(), best.second));
      solve(sketch, target, dot);
      std::fill(fit.begin(), fit.end(), 0);
      for (std::size_t p = 0; p < parents.size(); ++p) {
        const auto share = static_cast<float>(shares[p]);
        for (std::int64_t i = 0; i < width; ++i) fit[i] += share * sketch.points[parents[p]][i];
      }
      for (std::int64_t i = 0; i < width; ++i) rest[i] = target[i] - fit[i];
    }
  }

  /// Least squares, in which a parent whose share would be negative has none.
  template <class Dot>
  void solve(const Sketch& sketch, const std::vector<float>& target, const Dot& dot) {
    const int count = static_cast<int>(parents.size());
    Symmetric gram{count};
    std::vector<double> wanted(count);
    for (int i = 0; i < count; ++i) {
      wanted[i] = dot(sketch.points[parents[i]], target);
      for (int j = 0; j <= i; ++j) {
        gram(i, j) = dot(sketch.points[parents[i]], sketch.points[parents[j]]);
      }
      gram(i, i) = gram(i, i) * (1 + 1e-6) + 1e-9;
    }
    while (true) {
      shares = Cholesky(gram).solve(wanted);
      const auto worst =
          static_cast<int>(std::min_element(shares.begin(), shares.end()) - shares.begin());
      if (!(shares[worst] < 0)) return;
      for (int i = 0; i < count; ++i) gram(i, worst) = gram(worst, i) = i == worst ? 1 : 0;
      wanted[worst] = 0;
    }
  }
};

/// What a blend would look like.
struct Mixture {
  Profile profile;
  double depth = 0;   ///< Of one of its cells, on average.
  double cells = 0;   ///< In the clusters that take part.
  double others = 0;  ///< The share of all those but the first.

  Mixture(const Blend& blend, const Profiles& profiles, const std::vector<Profile>& extras)
      : profile{std::vector<float>(profiles.num_genes()), 1, 0, 0} {
    double error = 1e-20;
    double total = 0;
    for (std::size_t p = 0; p < blend.parents.size(); ++p) {
      const std::int32_t k = blend.parents[p];
      const Profile& parent =
          k < profiles.size() ? profiles.groups[k] : extras[k - profiles.size()];
      const auto share = static_cast<float>(blend.shares[p]);
      for (std::size_t g = 0; g < profile.rates.size(); ++g) {
        profile.rates[g] += share * parent.rates[g];
      }
      error += share * share / parent.depth;
      if (k >= profiles.size()) continue;
      // The best match has a say even if the soup has taken its share.
      const double weight = p == 0 ? std::max(share, 0.05F) : share;
      total += weight;
      depth += weight * parent.depth / parent.cells;
      others += p > 0 ? share : 0;
      cells += weight > 0.03 ? parent.cells : 0;
    }
    depth /= total;
    profile.depth = 1 / error;
  }

  /// True intermediates are mixtures too, but neither rare nor of unusual depth.
  [[nodiscard]] bool explains(const Profile& cluster, double unexplained) const {
    const double deeper = cluster.depth / cluster.cells / depth;
    const double rarity = cluster.cells / cells;
    if (deeper > tuning.doublet_depth) {
      return unexplained < tuning.unexplained_if_odd && rarity < tuning.doublet_rarity;
    }
    if (deeper < tuning.debris_depth) return unexplained < tuning.unexplained_if_odd && rarity < 1;
    return unexplained < tuning.unexplained && (rarity < tuning.spill_rarity || others < 0.05);
  }
};

/// How far apart two profiles are in the genes that clearly differ, in one cell's noise.
double difference(const RootMoments& first, const RootMoments& second) {
  double total = 0;
  for (const float effect : effects(first, second, 4)) total += effect * effect;
  return std::sqrt(total);
}

/// Whether two profiles differ by little more than chance, even in many genes that each differ
/// little.
bool are_copies(const RootMoments& first, const RootMoments& second) {
  double total = 0;
  double genes = 0;
  const auto sizes = effects(first, second, 2.5F);
  for (std::size_t g = 0; g < sizes.size(); ++g) {
    total += sizes[g] * sizes[g];
    genes += first.variances[g] + second.variances[g] > 0.04F ? 1 : 0;
  }
  // For a normal z, the mean of the squared excess of |z| over 2.5.
  constexpr double chance = 0.0024;
  // A few cells that strayed into another branch were picked for looking unlike their own kind.
  const double leeway = first.error > 5 * second.error ? tuning.stray_leeway : tuning.copy_leeway;
  return total < tuning.copy_distance + leeway * chance * genes * (first.error + second.error);
}

}  // namespace

Labels explain_clusters(const Profiles& profiles, const std::vector<float>& soup,
                        const std::vector<std::uint8_t>& mitochondrial, bool with_mixtures,
                        const Runner& runner) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  const std::int32_t count = profiles.size();
  Labels fates = sequence(count);
  if (count < 2) return fates;
  // Besides other cells, a droplet may hold soup, or what is left of a broken cell.
  std::vector<Profile> extras(1);
  for (const Profile& group : profiles.groups) extras[0].add(group);
  if (!mitochondrial.empty()) {
    extras.push_back(extras[0]);
    for (std::size_t g = 0; g < mitochondrial.size(); ++g) {
      extras[1].rates[g] = mitochondrial[g] != 0 ? 10 * extras[0].rates[g] : extras[0].rates[g];
    }
  }
  if (!soup.empty()) extras[0].rates = soup;
  const Sketch points = sketch(profiles, false, runner, extras);
  const auto profile_of = [&](std::int32_t k) -> const Profile& {
    return k < count ? profiles.groups[k] : extras[k - count];
  };
  Labels by_size = sequence(count);
  std::stable_sort(by_size.begin(), by_size.end(),
                   [&](auto i, auto j) { return profile_of(i).cells > profile_of(j).cells; });
  const auto depth_of = [&](std::int32_t k) { return profile_of(k).depth / profile_of(k).cells; };
  runner.for_each(count, [&](std::int64_t rank, int) {
    const std::int32_t k = by_size[rank];
    const Profile& own = profile_of(k);
    Labels candidates;
    for (std::int32_t j = 0; j < count + length(extras); ++j) {
      const bool larger =
          j < count && std::pair(profile_of(j).cells, -j) > std::pair(own.cells, -k);
      // Much mitochondrial RNA in a cell of usual depth is a state, and no damage.
      if (larger || j == count || (j > count && depth_of(k) < 0.7 * depth_of(count))) {
        candidates.push_back(j);
      }
    }
    const Blend blend(points, k, std::move(candidates), count, kernels);
    if (blend.parents.empty()) return;
    const RootMoments roots = profiles.roots(own, kernels);
    const std::int32_t main = blend.parents[0];
    const RootMoments nearest = profiles.roots(profile_of(main), kernels);
    if (are_copies(roots, nearest)) {
      fates[k] = main;
      return;
    }
    if (!with_mixtures) return;
    const Mixture mixture(blend, profiles, extras);
    const double unexplained = difference(roots, profiles.roots(mixture.profile, kernels)) /
                               (difference(roots, nearest) + 1e-9);
    if (mixture.explains(own, unexplained)) fates[k] = unassigned;
  });
  fates[by_size[0]] = by_size[0];
  for (const std::int32_t k : by_size) {
    if (fates[k] >= 0) fates[k] = fates[fates[k]];
  }
  return fates;
}

}  // namespace neurocensus
