#include "separation/valley.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

#include "runtime/basics.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

/// A flat continuum cut in the middle has d' = sqrt(12). A discrete pair must exceed that by about
/// three standard errors, which is this many times sqrt(1/n1 + 1/n2).
constexpr double flat_d_prime = 3.4641016151377544;
constexpr double d_prime_allowance = 5;
/// And its valley must fall below this, which a tail cut from a large group does not.
constexpr double shallow_valley = 0.9;
/// Two sets of joined clusters stay apart if the bridge between them is thinner than this share of
/// the smaller one's largest cluster.
constexpr double thin_bridge = 0.3;
/// Steps between the two medians. The kernel's standard deviation is an eighth of that distance.
constexpr int num_steps = 32;
constexpr int kernel_steps = 4;

struct Summary {
  double mean = 0;
  double variance = 0;
  double median = 0;

  explicit Summary(std::vector<float> scores) {
    const auto size = static_cast<double>(scores.size());
    for (const float score : scores) mean += score / size;
    for (const float score : scores) {
      variance += (score - mean) * (score - mean) / std::max(size - 1, 1.0);
    }
    const auto middle = scores.begin() + static_cast<std::ptrdiff_t>(scores.size() / 2);
    std::nth_element(scores.begin(), middle, scores.end());
    median = *middle;
  }
};

/// The density of cells at each step from `from` to `to`.
std::array<double, num_steps + 1> density(const Separation& pair, double from, double to,
                                          double first_cells, double second_cells) {
  constexpr int reach = 4 * kernel_steps;
  std::array<double, num_steps + 1 + 2 * reach> bins{};
  for (const auto& [scores, cells] :
       {std::pair(&pair.first_scores, first_cells), std::pair(&pair.second_scores, second_cells)}) {
    for (const float score : *scores) {
      const double bin = (score - from) / (to - from) * num_steps + reach + 0.5;
      if (bin < 0 || bin >= bins.size()) continue;
      bins[static_cast<std::size_t>(bin)] += cells / static_cast<double>(scores->size());
    }
  }
  std::array<double, num_steps + 1> smooth{};
  for (int offset = -reach; offset <= reach; ++offset) {
    const double weight = portable::exp(-0.5 * offset * offset / (kernel_steps * kernel_steps));
    for (int step = 0; step <= num_steps; ++step) {
      smooth[step] += weight * bins[step + reach + offset];
    }
  }
  return smooth;
}

}  // namespace

void judge(Separation& pair, double first_cells, double second_cells) {
  pair.bridge = std::min(first_cells, second_cells);
  if (pair.first_scores.empty() || pair.second_scores.empty()) return;
  const Summary first(pair.first_scores);
  const Summary second(pair.second_scores);
  const double spread = std::sqrt((first.variance + second.variance) / 2 + 1e-6);
  pair.d_prime = std::max(0.0, (second.mean - first.mean) / spread);
  if (second.median <= first.median) return;
  const auto curve = density(pair, first.median, second.median, first_cells, second_cells);
  const double lowest = *std::min_element(curve.begin(), curve.end());
  pair.valley = lowest / std::min(curve.front(), curve.back());
  pair.bridge = lowest * std::min(first_cells / curve.front(), second_cells / curve.back());
  const double error = std::sqrt(1 / static_cast<double>(pair.first_scores.size()) +
                                 1 / static_cast<double>(pair.second_scores.size()));
  pair.discrete =
      pair.valley < shallow_valley && pair.d_prime > flat_d_prime + d_prime_allowance * error;
}

std::vector<std::int32_t> join_types(const std::vector<Separation>& pairs,
                                     std::vector<double> sizes) {
  std::vector<std::tuple<double, std::int32_t, std::int32_t>> bridges;
  for (const Separation& pair : pairs) {
    if (!pair.discrete) bridges.emplace_back(-pair.bridge, pair.first, pair.second);
  }
  std::sort(bridges.begin(), bridges.end());
  // Each set is known by its first cluster, where `sizes` keeps that of its largest.
  std::vector<std::int32_t> sets(sizes.size());
  std::iota(sets.begin(), sets.end(), 0);
  for (const auto& [negative_width, first, second] : bridges) {
    const std::int32_t kept = std::min(sets[first], sets[second]);
    const std::int32_t gone = std::max(sets[first], sets[second]);
    if (-negative_width < thin_bridge * std::min(sizes[kept], sizes[gone])) continue;
    sizes[kept] = std::max(sizes[kept], sizes[gone]);
    std::replace(sets.begin(), sets.end(), gone, kept);
  }
  return number_sets(sets);
}

}  // namespace neurocensus
