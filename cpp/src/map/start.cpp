#include <algorithm>
#include <cmath>

#include "factors/principal.hpp"
#include "map/denoise.hpp"
#include "runtime/random.hpp"

namespace neurocensus {
namespace {

constexpr double two_pi = 6.283185307179586;
constexpr std::int64_t sampled_values = 2000000;

/// Parts cells that coincide, which would otherwise feel the same forces for ever.
void jitter(std::vector<float>& positions, std::uint64_t seed) {
  Random random(seed, 0);
  for (float& y : positions) y += static_cast<float>(0.02 * (random.uniform() - 0.5));
}

}  // namespace

std::vector<float> circle_start(const std::vector<double>& turns, std::uint64_t seed) {
  std::vector<float> positions;
  for (const double turn : turns) {
    positions.push_back(static_cast<float>(std::cos(two_pi * turn)));
    positions.push_back(static_cast<float>(std::sin(two_pi * turn)));
  }
  jitter(positions, seed);
  return positions;
}

std::vector<float> principal_start(const PointsView& points, std::uint64_t seed,
                                   const Execution& execution) {
  using namespace embedding;
  check_points(points);
  const Runner runner(execution);
  // Of paired points only the second half is used: it is on a logarithmic scale.
  const std::int64_t width = points.paired ? points.num_dimensions / 2 : points.num_dimensions;
  const auto point = [&](std::int64_t cell) {
    return points.values + (cell + 1) * points.num_dimensions - width;
  };
  const std::vector<std::int32_t> dimensions = sequence(width);
  SparseRows sample{width, {0}, {}, {}};
  for (const auto cell :
       draw(sequence<std::int64_t>(points.num_cells), sampled_values / width + 100, seed, 0)) {
    sample.genes.insert(sample.genes.end(), dimensions.begin(), dimensions.end());
    sample.values.insert(sample.values.end(), point(cell), point(cell) + width);
    sample.offsets.push_back(length(sample.values));
  }
  const PrincipalAxes components = principal_axes(sample, {0, sample.num_cells()}, 2, seed, runner);

  std::vector<float> positions(2 * points.num_cells);
  double squares = 0;
  for (std::int64_t i = 0; i < length(positions); ++i) {
    double score = -components.centre[i % 2];
    for (std::int64_t d = 0; d < width; ++d) {
      score += point(i / 2)[d] * components.axes[d * components.width + i % 2];
    }
    positions[i] = static_cast<float>(score);
    squares += score * score;
  }
  const double radius = std::sqrt(squares / static_cast<double>(points.num_cells));
  for (float& y : positions) y = radius > 0 ? static_cast<float>(y / radius) : 0;
  jitter(positions, seed);
  return positions;
}

}  // namespace neurocensus
