#include "quality/hypotheses.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/math.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t cells_per_task = 16384;
constexpr float min_depth_spread = 0.2F;
constexpr std::int64_t share_sample = 50000;

/// Student's t with 7 degrees of freedom, but for a constant: real cells stray more than normal.
inline float density(float offset, float deviation) {
  const float z = offset / deviation;
  const float base = 1 / (1 + z * z / 7);
  return base * base * base * base / deviation;
}

/// With 15 degrees of freedom, for depths.
inline float depth_density(float offset, float deviation) {
  const float z = offset / deviation;
  const float base = 1 / (1 + z * z / 15);
  const float square = base * base * base * base;
  return 0.392F * square * square / deviation;
}

/// Shares of a droplet that the second cell may have.
struct Shares {
  static constexpr int count = 16;
  static constexpr float step = 0.05F;
  std::array<float, count> shares{}, logs{}, rest_logs{}, weights{};

  Shares() {
    for (int i = 0; i < count; ++i) {
      shares[i] = step * static_cast<float>(i + 1);
      logs[i] = static_cast<float>(portable::log(shares[i]));
      rest_logs[i] = static_cast<float>(portable::log(1 - shares[i]));
      weights[i] = step / (shares[i] * (1 - shares[i]));
    }
  }
};

/// Takes from each value the median by which its batch strays from its clusters.
void level_batches(std::vector<float>& values, const Dataset& data,
                   const std::vector<CellList>& members) {
  if (data.num_batches() == 0) return;
  std::vector<std::vector<float>> strays(data.num_batches(), {0});
  for (const CellList& cells : members) {
    if (cells.empty()) continue;
    const float centre = quantile(pick(values, cells), 0.5);
    for (const std::int64_t cell : cells) {
      strays[data.cells.batch(cell)].push_back(values[cell] - centre);
    }
  }
  std::vector<float> shifts;
  for (auto& own : strays) shifts.push_back(quantile(std::move(own), 0.5));
  for (const std::int64_t cell : data.used) values[cell] -= shifts[data.cells.batch(cell)];
}

}  // namespace

Spread Spread::of(std::vector<float> values, const std::vector<float>& widths, float least) {
  if (values.empty()) return {};
  const float centre = quantile(values, 0.5);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = std::abs(values[i] - centre) / (widths.empty() ? 1 : widths[i]);
  }
  const float doubt = 1 + 10 / static_cast<float>(values.size());
  return {centre, doubt * std::max(quantile(std::move(values), 0.683), least)};
}

Depths::Depths(const Dataset& data, const Labels& founders, const Tree& tree, const Runner& runner)
    : data_(&data),
      logs_(data.num_cells()),
      spreads_(tree.leaves.size()),
      medians_(tree.leaves.size(), 1) {
  runner.for_ranges(length(data.used), cells_per_task, [&](auto begin, auto end, int) {
    for (auto i = begin; i < end; ++i) {
      logs_[data.used[i]] = static_cast<float>(portable::log(data.cells.depths[data.used[i]]));
    }
  });
  auto members = members_of(founders);
  members.resize(spreads_.size());
  level_batches(logs_, data, members);
  std::vector<float> cells(members.size());
  runner.for_each(length(members), [&](std::int64_t k, int) {
    cells[k] = static_cast<float>(members[k].size()) + 1e-3F;
    if (members[k].empty()) return;
    spreads_[k] = Spread::of(pick(logs_, members[k]), {}, min_depth_spread);
    medians_[k] = quantile(pick(data.cells.depths, members[k]), 0.5);
  });
  for (const Join& join : tree.joins) {
    const Spread left = spreads_[join.left];
    const Spread right = spreads_[join.right];
    const float share = cells[join.left] / cells.emplace_back(cells[join.left] + cells[join.right]);
    const float gap = left.centre - right.centre;
    spreads_.push_back(
        {right.centre + share * gap, std::sqrt(share * left.deviation * left.deviation +
                                               (1 - share) * right.deviation * right.deviation +
                                               share * (1 - share) * gap * gap)});
  }
}

float Depths::width(std::int64_t cell, std::int32_t cluster) const {
  return std::sqrt(0.4F + 0.6F * medians_[cluster] / data_->cells.depths[cell]);
}

Mixed mixed_odds(float place, float noise, float log_depth, const Spread& own,
                 const Spread& other) {
  static const Shares grid;
  std::array<float, Shares::count> doublet{};
  std::array<float, Shares::count> spill{};
  for (int i = 0; i < Shares::count; ++i) {
    // The other cell is not quite its group's mean, and roots do not quite add up.
    const float stray = 0.03F + 0.15F * grid.shares[i];
    const float fit = density(place - grid.shares[i], std::sqrt(noise * noise + stray * stray));
    doublet[i] = fit * grid.weights[i] *
                 depth_density(log_depth + grid.rest_logs[i] - own.centre, own.deviation) *
                 depth_density(log_depth + grid.logs[i] - other.centre, other.deviation);
    spill[i] = fit;
  }
  const double sound = density(place, noise) + 1e-30;
  // Spill-over is from a quarter to a half of the counts.
  return {std::accumulate(doublet.begin(), doublet.end(), 0.0F) /
              (sound * depth_density(log_depth - own.centre, own.deviation) + 1e-30),
          std::accumulate(spill.begin() + 4, spill.begin() + 10, 0.0F) / (6 * sound)};
}

std::vector<float> damage_odds(const Dataset& data, const Labels& founders, const Labels& labels,
                               const Depths& depths, const Quality& quality, const Runner& runner) {
  // The logarithm of the ratio of mitochondrial to other counts.
  std::vector<float> ratios(data.num_cells());
  runner.for_ranges(length(data.used), cells_per_task, [&](auto begin, auto end, int) {
    for (auto i = begin; i < end; ++i) {
      const std::int64_t cell = data.used[i];
      const float inside = quality.mitochondrial[cell];
      ratios[cell] = static_cast<float>(
          portable::log((inside + data.quantum) / (quality.counts[cell] - inside + data.quantum)));
    }
  });
  const auto members = members_of(founders);
  level_batches(ratios, data, members);
  std::vector<float> odds(data.num_cells());
  const auto all = members_of(labels);
  runner.for_each(std::min(length(members), length(all)), [&](std::int64_t k, int) {
    if (members[k].empty()) return;
    const Spread ratio = Spread::of(pick(ratios, members[k]), {}, 0.2F);
    const Spread& depth = depths.spread(static_cast<std::int32_t>(k));
    const bool telling = quantile(pick(quality.mitochondrial, members[k]), 0.5) >= 2 * data.quantum;
    for (const std::int64_t cell : all[k]) {
      const auto fit = [&](float loss) {
        return depth_density(depths.of(cell) + loss - depth.centre, depth.deviation) *
               (telling ? density(ratios[cell] - loss - ratio.centre, ratio.deviation) : 1);
      };
      // Without mitochondrial genes, a shallow cell is just as likely a small one.
      const float least = telling ? 1.0F : 2.5F;
      float total = 0;
      for (int step = 0; step < 10; ++step) {
        total += fit(least + 0.2F * static_cast<float>(step)) / 10;
      }
      odds[cell] = total / (fit(0) + 1e-30F);
    }
  });
  return odds;
}

std::vector<double> fit_shares(const std::vector<const std::vector<float>*>& odds,
                               const CellList& cells, const Runner& runner) {
  const CellList sample = draw(cells, share_sample, 0, 0);
  std::vector<std::vector<float>> values;
  for (const auto* own : odds) values.push_back(pick(*own, sample));
  std::vector<double> shares(odds.size(), 0.02);
  std::vector<float> totals(sample.size());
  for (int iteration = 0; iteration < 20; ++iteration) {
    runner.poll();
    std::fill(totals.begin(), totals.end(), 1 - std::accumulate(shares.begin(), shares.end(), 0.0));
    for (std::size_t h = 0; h < odds.size(); ++h) {
      for (std::size_t i = 0; i < totals.size(); ++i) {
        totals[i] += static_cast<float>(shares[h]) * values[h][i];
      }
    }
    for (std::size_t h = 0; h < odds.size(); ++h) {
      double sum = 0;
      for (std::size_t i = 0; i < totals.size(); ++i) sum += values[h][i] / totals[i];
      shares[h] = std::clamp(shares[h] * sum / static_cast<double>(totals.size()), 1e-5, 0.25);
    }
  }
  return shares;
}

}  // namespace neurocensus
