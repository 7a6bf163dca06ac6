#include "search/alignment.hpp"

#include <algorithm>
#include <cmath>

#include "counts/dataset.hpp"
#include "kernels/dispatch.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

/// Regions by a few steps of k-means.
void find_regions(Alignment& alignment, const PointList& points) {
  const std::int64_t count = std::clamp<std::int64_t>(length(points) / 60, 1, tuning.regions);
  alignment.regions = pick(points, draw(sequence<std::int64_t>(length(points)), count, 0, 0));
  double spread = 0;
  for (int iteration = 0; iteration < 4; ++iteration) {
    PointList sums = alignment.regions;
    std::vector<float> sizes(count, 1);
    spread = 0;
    for (const Point& point : points) {
      std::pair<float, std::int64_t> best(1e30F, 0);
      for (std::int64_t k = 0; k < count; ++k) {
        const Point offset = point - alignment.regions[k];
        best = std::min(best, {offset.dot(offset), k});
      }
      sums[best.second].add(point);
      sizes[best.second] += 1;
      spread += best.first;
    }
    for (std::int64_t k = 0; k < count; ++k) sums[k].scale(1 / sizes[k]);
    alignment.regions = std::move(sums);
  }
  alignment.sharpness = static_cast<float>(tuning.region_sharpness *
                                           static_cast<double>(points.size()) / (spread + 1e-20));
}

/// For each point, the mean offset of its mutual neighbours in other batches, and their number.
struct Anchors {
  PointList offsets;
  std::vector<float> weights;
  float distance;  ///< The median from a point to the nearest in another batch.

  Anchors(const PointList& points, int num_axes, const Labels& batches, const Runner& runner)
      : offsets(points.size()), weights(points.size()) {
    const Nearest near = nearest_points(points, num_axes, tuning.anchors, batches, runner);
    std::vector<float> nearest;
    for (std::int32_t i = 0; i < length(points); ++i) {
      nearest.push_back(near.distances[i * near.count]);
      for (int k = 0; k < near.count; ++k) {
        const std::int32_t j = near.points[i * near.count + k];
        if (j < 0) break;
        const auto theirs = near.points.begin() + j * near.count;
        if (std::find(theirs, theirs + near.count, i) == theirs + near.count) continue;
        offsets[i].add(points[j] - points[i]);
        weights[i] += 1;
      }
      if (weights[i] > 0) offsets[i].scale(1 / weights[i]);
    }
    distance = quantile(std::move(nearest), 0.5);
  }
};

class Fit {
 public:
  Fit(Alignment& alignment, PointList points, Labels batches, std::int32_t num_batches)
      : alignment_(&alignment),
        points_(std::move(points)),
        batches_(std::move(batches)),
        shares_(num_batches) {
    find_regions(alignment, points_);
    num_regions_ = length(alignment.regions);
    alignment.shifts.resize(num_batches * num_regions_);
    for (std::size_t i = 0; i < points_.size(); ++i) {
      memberships_.push_back(alignment.memberships(points_[i]));
      shares_[batches_[i]] += 1 / static_cast<float>(points_.size());
    }
  }

  /// Shifts that put every batch's mean at the origin: right if all hold the same mix of types.
  [[nodiscard]] PointList centring() const {
    PointList shifts(alignment_->shifts.size());
    for (std::size_t i = 0; i < points_.size(); ++i) {
      const float cells = shares_[batches_[i]] * static_cast<float>(points_.size());
      shifts[batches_[i] * num_regions_].add(points_[i], -1 / (cells + prior_cells));
    }
    for (std::int64_t i = 0; i < length(shifts); ++i) shifts[i] = shifts[i - i % num_regions_];
    return shifts;
  }

  [[nodiscard]] Anchors anchors(const PointList& shifts, int num_axes, const Runner& runner) const {
    const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
    PointList moved(points_.size());
    for (std::size_t i = 0; i < points_.size(); ++i) {
      kernels.multiply(shifts[batches_[i] * num_regions_].data(), memberships_[i].data(),
                       static_cast<int>(num_regions_), moved[i].data());
      moved[i].add(points_[i]);
    }
    return {moved, num_axes, batches_, runner};
  }

  void update(const Anchors& anchors) {
    PointList& shifts = alignment_->shifts;
    PointList wanted(shifts.size());
    std::vector<float> weights(shifts.size(), 1e-6F);
    for (std::size_t i = 0; i < points_.size(); ++i) {
      if (anchors.weights[i] == 0) continue;
      const float weight = anchors.weights[i] / (anchors.weights[i] + 2);
      for (std::int64_t k = 0; k < num_regions_; ++k) {
        const std::int64_t at = batches_[i] * num_regions_ + k;
        wanted[at].add(anchors.offsets[i], weight * memberships_[i][k]);
        weights[at] += weight * memberships_[i][k];
      }
    }
    for (std::int64_t at = 0; at < length(shifts); ++at) {
      wanted[at].scale((1 - shares_[at / num_regions_]) / weights[at]);
      wanted[at].add(shifts[at]);
    }
    // Regions that stray far from their batch's common shift lose their say in it, and follow it.
    PointList common(shares_.size());
    std::vector<float> strays(shifts.size());
    std::vector<float> trust(shifts.size(), 1);
    for (int iteration = 0; iteration <= strict_steps; ++iteration) {
      for (std::int64_t b = 0; b < length(common); ++b) {
        common[b] = {};
        float sum = prior_cells / 2;
        for (auto at = b * num_regions_; at < (b + 1) * num_regions_; ++at) {
          common[b].add(wanted[at], trust[at] * weights[at]);
          sum += trust[at] * weights[at];
        }
        common[b].scale(1 / sum);
      }
      for (std::int64_t at = 0; at < length(shifts); ++at) {
        const Point stray = wanted[at] - common[at / num_regions_];
        strays[at] = stray.dot(stray);
      }
      const float usual = weighted_median(strays, weights);
      // The common shift is fitted strictly, or strays would drag it and so hide among the rest.
      const double times = iteration < strict_steps ? strict_limit : tuning.region_limit;
      const auto limit = static_cast<float>(times * times * usual + 1e-20);
      for (std::int64_t at = 0; at < length(shifts); ++at) {
        const float excess = strays[at] / limit;
        trust[at] = 1 / (1 + excess * excess);
      }
    }
    for (std::int64_t at = 0; at < length(shifts); ++at) {
      shifts[at] = common[at / num_regions_];
      shifts[at].add(wanted[at] - shifts[at],
                     trust[at] * weights[at] / (weights[at] + prior_cells));
    }
  }

 private:
  static constexpr float prior_cells = 2;
  static constexpr double strict_limit = 1.5;
  static constexpr int strict_steps = 7;

  static float weighted_median(const std::vector<float>& values,
                               const std::vector<float>& weights) {
    auto order = sequence(length(values));
    std::stable_sort(order.begin(), order.end(),
                     [&](auto i, auto j) { return values[i] < values[j]; });
    double left = std::accumulate(weights.begin(), weights.end(), 0.0) / 2;
    for (const std::int32_t i : order) {
      left -= weights[i];
      if (left <= 0) return values[i];
    }
    return values[order.back()];
  }

  Alignment* alignment_;
  PointList points_;
  Labels batches_;
  std::vector<float> shares_;
  PointList memberships_;
  std::int64_t num_regions_;
};

}  // namespace

Point Alignment::memberships(const Point& point) const {
  Point shares{};
  float nearest = 1e30F;
  for (std::size_t k = 0; k < regions.size(); ++k) {
    const Point offset = point - regions[k];
    nearest = std::min(nearest, shares[k] = offset.dot(offset));
  }
  float total = 0;
  for (std::size_t k = 0; k < regions.size(); ++k) {
    // (1 + x/8)^-8, which is close to exp(-x).
    float share = 1 / (1 + sharpness / 8 * (shares[k] - nearest));
    for (int square = 0; square < 3; ++square) share *= share;
    total += shares[k] = share;
  }
  shares.scale(1 / total);
  return shares;
}

void Alignment::apply(Point& point, std::int32_t batch, const kernels::Points& kernels) const {
  if (regions.empty() || slots[batch] < 0) return;
  Point shift;
  kernels.multiply(shifts[slots[batch] * regions.size()].data(), memberships(point).data(),
                   static_cast<int>(regions.size()), shift.data());
  point.add(shift);
}

Alignment align_batches(const PointList& points, int num_axes, const Labels& batches,
                        std::int32_t num_batches, const Runner& runner) {
  if (batches.empty()) return {};
  Labels own = batches;
  const std::int64_t wanted = std::max<std::int64_t>(tuning.anchor_cells, 100 * compact(own));
  const CellList chosen = draw(sequence<std::int64_t>(length(points)), wanted, 0, 1);
  own = pick(batches, chosen);
  const std::int32_t present = compact(own);
  if (present < 2) return {};
  Alignment alignment;
  alignment.slots.assign(num_batches, -1);
  for (std::size_t i = 0; i < chosen.size(); ++i) alignment.slots[batches[chosen[i]]] = own[i];
  Fit fit(alignment, pick(points, chosen), own, present);
  Anchors anchors = fit.anchors(alignment.shifts, num_axes, runner);
  PointList centring = fit.centring();
  if (Anchors centred = fit.anchors(centring, num_axes, runner);
      centred.distance < anchors.distance) {
    anchors = std::move(centred);
    alignment.shifts = std::move(centring);
  }
  for (int iteration = 0; iteration < tuning.alignments; ++iteration) {
    if (iteration > 0) anchors = fit.anchors(alignment.shifts, num_axes, runner);
    fit.update(anchors);
  }
  return alignment;
}

}  // namespace neurocensus
