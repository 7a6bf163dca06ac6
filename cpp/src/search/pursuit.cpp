#include "search/pursuit.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/dispatch.hpp"
#include "runtime/math.hpp"
#include "search/shapes.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

constexpr int num_bins = 48;
constexpr float reach = 6;  // In standard deviations.
constexpr int iterations = 6;

struct Cut {
  Point direction{};
  double gain = -1e30;  ///< In nats for each cell, less what it takes to say which side it is on.
  float place = 0;
  Point next{};  ///< From one side's mean to the other's.
};

Cut cut_across(const PointList& white, const Point& direction, double min_cells) {
  std::array<double, num_bins> cells{};
  PointList sums(num_bins);
  for (const Point& point : white) {
    const auto bin = static_cast<int>(
        std::clamp((point.dot(direction) / reach + 1) * (num_bins / 2.0F), 0.0F, num_bins - 1.0F));
    cells[bin] += 1;
    sums[bin].add(point);
  }
  const auto total = static_cast<double>(white.size());
  Cut best{direction};
  double above = 0;
  Point sum{};
  for (int bin = num_bins - 1; bin > 0; --bin) {
    above += cells[bin];
    sum.add(sums[bin]);
    if (cells[bin] == 0 || above < min_cells || total - above < min_cells) continue;
    const double share = above / total;
    const double along = sum.dot(direction);
    const double explained = std::min(along * along / (above * (total - above)), 0.999);
    const double gain =
        -portable::log(1 - explained) / 2 +
        tuning.label_cost * (share * portable::log(share) + (1 - share) * portable::log(1 - share));
    if (gain > best.gain) best = {direction, gain, reach * (bin / (num_bins / 2.0F) - 1), sum};
  }
  best.next.scale(1 / std::sqrt(best.next.dot(best.next) + 1e-20F));
  return best;
}

}  // namespace

Labels pursue(const PointList& points, const Labels& cells, int num_axes, std::int64_t min_cells,
              const Runner& runner) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  PointList white = pick(points, cells);
  const Shapes shape = fit_shapes(white, Labels(cells.size()), num_axes, runner);
  for (Point& point : white)
    kernels.multiply(floats(shape.whitening), (point - shape.means[0]).data(), num_axes,
                     point.data());
  const double least = std::max<double>(min_cells, tuning.pursued_share * length(cells));
  std::vector<Cut> cuts(num_axes);
  runner.for_each(num_axes, [&](std::int64_t axis, int) {
    Point direction{};
    direction[axis] = 1;
    for (int i = 0; i < iterations; ++i) {
      const Cut cut = cut_across(white, direction, least);
      const bool slow = cut.gain < cuts[axis].gain + 0.002;
      if (cut.gain > cuts[axis].gain) cuts[axis] = cut;
      if (slow) break;
      direction = cut.next;
    }
  });
  const Cut& best = *std::max_element(cuts.begin(), cuts.end(),
                                      [](const Cut& a, const Cut& b) { return a.gain < b.gain; });
  Labels side;
  for (std::size_t i = 0; best.gain > tuning.pursued_gain && i < cells.size(); ++i) {
    if (white[i].dot(best.direction) >= best.place) side.push_back(cells[i]);
  }
  return side;
}

}  // namespace neurocensus
