#include "model/gain.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/math.hpp"

namespace neurocensus {
namespace {

/// In nats: for any split, and for each mean that it adds.
constexpr double split_cost = 10;
constexpr double mean_cost = 1;
/// Two groups are confounded with batch when neither has this share of its usual presence in the
/// batches of the other.
constexpr double confounded_presence = 0.25;
/// How far a batch may move a gene in one type, beyond its common factor: a variance of ln(mean).
constexpr double interaction_variance = 0.16;
/// The further cost of a confounded split, since a few genes (sex, HLA) are on or off by donor.
constexpr double confounded_cost = 100;

/// Nats needed to say which of two groups each cell is in.
double entropy(double first, double second) {
  if (first == 0 || second == 0) return 0;
  const double total = first + second;
  return first * portable::log(total / first) + second * portable::log(total / second);
}

double presence(const GroupSize& guest, const GroupSize& host, const std::vector<double>& shares) {
  double total = 0;
  for (std::size_t b = 0; b < shares.size(); ++b) {
    if (host.batch_cells[b] == 0) continue;
    total += host.batch_cells[b] / host.cells *
             std::min(1.0, guest.batch_cells[b] / guest.cells / shares[b]);
  }
  return total;
}

/// The best total over the s genes of most gain, less s (1 + ln(G/s)) to name them among G and a
/// fixed cost for each mean. So a few genes must each gain much, and many genes only a little.
double selected_gain(const std::vector<float>& gains, const Moments& both) {
  constexpr int bins_per_nat = 4;
  std::array<double, 16 * bins_per_nat> totals{};
  std::array<double, 16 * bins_per_nat> counts{};
  double expressed = 0;
  for (std::size_t g = 0; g < gains.size(); ++g) {
    expressed += both.counts[g] > 0 ? 1 : 0;
    if (gains[g] <= mean_cost) continue;
    const auto bin =
        static_cast<std::size_t>(std::min<double>(gains[g] * bins_per_nat, totals.size() - 1));
    totals[bin] += gains[g];
    counts[bin] += 1;
  }
  double best = 0;
  double total = 0;
  double count = 0;
  for (auto bin = totals.size(); bin-- > 0;) {
    if (counts[bin] == 0) continue;
    total += totals[bin];
    count += counts[bin];
    best = std::max(best, total - count * (mean_cost + 1 + portable::log(expressed / count)));
  }
  return best;
}

}  // namespace

double split_gain(const Moments& first, const Moments& second, const Dataset& data,
                  const kernels::Mixture& kernels) {
  const GroupSize& a = first.size;
  const GroupSize& b = second.size;
  double cost = split_cost;
  double extra_variance = 0;
  if (data.num_batches() > 0 && std::max(presence(a, b, data.batch_shares),
                                         presence(b, a, data.batch_shares)) < confounded_presence) {
    // Each batch then counts as one observation, however many cells it has.
    cost += confounded_cost;
    for (std::int32_t i = 0; i < data.num_batches(); ++i) {
      const double difference = a.batch_cells[i] / a.cells - b.batch_cells[i] / b.cells;
      extra_variance += interaction_variance * difference * difference / 2;
    }
  } else {
    cost += entropy(a.cells, b.cells);
  }
  const Moments both = first + second;
  std::vector<float> gains(both.counts.size());
  kernels.split_gains(first.view(), second.view(), marginal_dispersions(both).data(),
                      static_cast<float>(extra_variance), both.num_genes(), gains.data());
  return selected_gain(gains, both) - cost;
}

}  // namespace neurocensus
