#include "search/proposals.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "runtime/math.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

using Members = std::vector<std::int32_t>;

/// Places along a direction at which a cut is tried.
constexpr int num_bins = 256;

struct Side {
  std::size_t cells = 0;
  double weight = 0;
  double moment = 0;

  Side& operator+=(const Side& other) {
    cells += other.cells;
    weight += other.weight;
    moment += other.moment;
    return *this;
  }
};

struct Cut {
  double gain = -std::numeric_limits<double>::infinity();
  std::array<Members, 2> sides;
};

float dot(const PanelRow& a, const PanelRow& b) {
  std::array<float, 4> sums{};
  for (int k = 0; k < panel_width; k += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += a[k + lane] * b[k + lane];
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// Finds cuts by their Gaussian log-likelihood, less `label_weight` times the cost of the labels.
class Cutter {
 public:
  Cutter(const Components& components, std::int32_t min_cells, double label_weight)
      : components_(&components), min_cells_(min_cells), n_log_n_(components.points.size() + 1) {
    for (std::size_t n = 1; n < n_log_n_.size(); ++n) {
      n_log_n_[n] = label_weight * static_cast<double>(n) * portable::log(static_cast<double>(n));
    }
    // The weakest component stands for the noise.
    for (const double variance : components.variances) {
      if (variance > 0) noise_ = variance;
    }
  }

  /// The best cut across a direction of unit length.
  [[nodiscard]] Cut across(const Members& members, const PanelRow& direction) const {
    std::vector<float> places;
    for (const std::int32_t cell : members) {
      places.push_back(dot(components_->points[cell], direction));
    }
    const auto [lowest, highest] = std::minmax_element(places.begin(), places.end());
    if (!(*highest - *lowest > 1e-20F)) return {};
    const auto bin_of = [low = *lowest, scale = (num_bins - 0.5F) / (*highest - *lowest)](
                            float place) { return static_cast<int>((place - low) * scale); };
    std::array<Side, num_bins> bins{};
    Side all;
    for (std::size_t i = 0; i < places.size(); ++i) {
      const double weight = components_->weights[members[i]];
      bins[bin_of(places[i])] += {1, weight, weight * places[i]};
    }
    for (const Side& bin : bins) all += bin;
    Cut cut;
    int last_below = -1;
    Side below;
    for (int bin = 0; bin < num_bins; ++bin) {
      below += bins[bin];
      if (bins[bin].cells == 0 || below.cells < min_cells_ ||
          below.cells + min_cells_ > all.cells) {
        continue;
      }
      const double excess = below.moment - below.weight * all.moment / all.weight;
      const double explained =
          excess * excess * all.weight / (below.weight * (all.weight - below.weight));
      const double gain = explained / (2 * noise_) - (n_log_n_[all.cells] - n_log_n_[below.cells] -
                                                      n_log_n_[all.cells - below.cells]);
      if (gain > cut.gain) {
        cut.gain = gain;
        last_below = bin;
      }
    }
    for (std::size_t i = 0; last_below >= 0 && i < places.size(); ++i) {
      cut.sides[bin_of(places[i]) > last_below ? 1 : 0].push_back(members[i]);
    }
    return cut;
  }

  /// The best cut found from the components along which the members spread most.
  [[nodiscard]] Cut best(const Members& members) const {
    const PanelRow mean = centroid(members);
    std::array<std::pair<double, int>, panel_width> spreads{};
    PanelRow squares{};
    for (const std::int32_t cell : members) {
      for (int k = 0; k < panel_width; ++k) {
        const float offset = components_->points[cell][k] - mean[k];
        squares[k] += components_->weights[cell] * offset * offset;
      }
    }
    for (int k = 0; k < panel_width; ++k) spreads[k] = {-squares[k], k};
    std::sort(spreads.begin(), spreads.end());
    Cut best;
    for (int i = 0; i < tuning.num_axes; ++i) {
      Cut cut = refine(members, across(members, axis(spreads[i].second)));
      if (cut.gain > best.gain) best = std::move(cut);
    }
    return best;
  }

  static PanelRow axis(int component) {
    PanelRow direction{};
    direction[component] = 1;
    return direction;
  }

 private:
  /// Cuts again across the line between the two sides, while that gains.
  [[nodiscard]] Cut refine(const Members& members, Cut cut) const {
    for (int i = 0; i < tuning.refinements && !cut.sides[0].empty(); ++i) {
      PanelRow direction = centroid(cut.sides[1]);
      const PanelRow other = centroid(cut.sides[0]);
      for (int k = 0; k < panel_width; ++k) direction[k] -= other[k];
      const float length = std::sqrt(dot(direction, direction));
      if (length == 0) break;
      for (float& value : direction) value /= length;
      Cut next = across(members, direction);
      const bool settled = next.gain < cut.gain + 1 + 0.02 * std::abs(cut.gain);
      if (next.gain > cut.gain) cut = std::move(next);
      if (settled) break;
    }
    return cut;
  }

  [[nodiscard]] PanelRow centroid(const Members& members) const {
    PanelRow mean{};
    float total = 0;
    for (const std::int32_t cell : members) {
      const float weight = components_->weights[cell];
      total += weight;
      for (int k = 0; k < panel_width; ++k) mean[k] += weight * components_->points[cell][k];
    }
    for (float& value : mean) value /= total;
    return mean;
  }

  const Components* components_;
  std::size_t min_cells_;
  std::vector<double> n_log_n_;
  double noise_ = 1;
};

Members everyone(const Components& components) {
  Members members(components.points.size());
  std::iota(members.begin(), members.end(), 0);
  return members;
}

}  // namespace

std::vector<std::int32_t> propose_groups(const Components& components, std::int32_t min_cells) {
  const Cutter cutter(components, min_cells, tuning.proposal_label_weight);
  std::vector<std::int32_t> labels(components.points.size());
  std::vector<Cut> cuts{cutter.best(everyone(components))};
  while (cuts.size() < panel_width) {
    const auto top = std::max_element(cuts.begin(), cuts.end(),
                                      [](const Cut& a, const Cut& b) { return a.gain < b.gain; });
    if (top->gain <= 0) break;
    const auto sides = std::move(top->sides);
    for (const std::int32_t cell : sides[1]) labels[cell] = static_cast<std::int32_t>(cuts.size());
    *top = cutter.best(sides[0]);
    cuts.push_back(cutter.best(sides[1]));
  }
  return labels;
}

std::vector<std::int32_t> propose_halves(const Components& components, std::int32_t min_cells) {
  const Cut cut = Cutter(components, min_cells, 0).across(everyone(components), Cutter::axis(0));
  std::vector<std::int32_t> labels(components.points.size());
  for (const std::int32_t cell : cut.sides[1]) labels[cell] = 1;
  return labels;
}

}  // namespace neurocensus
