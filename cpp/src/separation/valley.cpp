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

/// A discrete pair must exceed a flat continuum's d' by about three standard errors, which is this
/// many times sqrt(1/n1 + 1/n2).
constexpr double d_prime_allowance = 5;
/// With a wider error than this, a pair that is not clearly discrete is undecided.
constexpr double max_error = 0.25;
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
  if (second.median > first.median) {
    const auto curve = density(pair, first.median, second.median, first_cells, second_cells);
    const double lowest = *std::min_element(curve.begin(), curve.end());
    pair.valley = lowest / std::min(curve.front(), curve.back());
    pair.bridge = lowest * std::min(first_cells / curve.front(), second_cells / curve.back());
  }
  const double error = std::sqrt(1 / static_cast<double>(pair.first_scores.size()) +
                                 1 / static_cast<double>(pair.second_scores.size()));
  const bool dips = pair.valley < shallow_valley && pair.d_prime > flat_d_prime;
  pair.discrete = dips && pair.d_prime > flat_d_prime + d_prime_allowance * error;
  pair.verdict = pair.discrete               ? Verdict::discrete
                 : dips || error > max_error ? Verdict::undecided
                                             : Verdict::continuous;
}

Sets join_types(const std::vector<Separation>& pairs, std::vector<double> sizes,
                const Labels& families) {
  std::vector<std::tuple<double, std::int32_t, std::int32_t>> bridges;
  for (const Separation& pair : pairs) {
    if (!pair.discrete && families[pair.first] == families[pair.second]) {
      bridges.emplace_back(-pair.bridge, pair.first, pair.second);
    }
  }
  std::sort(bridges.begin(), bridges.end());
  // Each set is known by its first cluster, where `sizes` keeps that of its largest.
  Sets sets(length(sizes));
  for (const auto& [negative_width, first, second] : bridges) {
    const auto [smaller, larger] = std::minmax({sizes[sets.find(first)], sizes[sets.find(second)]});
    if (-negative_width < thin_bridge * smaller) continue;
    sets.join(first, second);
    sizes[sets.find(first)] = larger;
  }
  return sets;
}

}  // namespace neurocensus
