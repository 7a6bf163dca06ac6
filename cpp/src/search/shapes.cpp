#include "search/shapes.hpp"

#include <algorithm>

#include "kernels/dispatch.hpp"
#include "runtime/basics.hpp"
#include "runtime/cholesky.hpp"
#include "runtime/math.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

/// Of Student's t.
constexpr float tail_freedom = 10;

/// Sums of squares and products about the mean, times `weight`.
Symmetric squares(const Scatter& group, int num_axes, double weight) {
  Symmetric result{num_axes};
  for (int i = 0; i < num_axes; ++i) {
    const double mean = group.sum[i] / group.cells;
    for (int j = 0; j <= i; ++j) {
      result(i, j) = weight * (group.products[i][j] - mean * group.sum[j]);
    }
  }
  return result;
}

/// Adds `share` of a middling axis's variance to every axis.
void steady(Symmetric& covariance, double share) {
  std::vector<double> variances;
  for (int i = 0; i < covariance.size; ++i) variances.push_back(covariance(i, i));
  const double least = 1e-4 * *std::max_element(variances.begin(), variances.end()) + 1e-3;
  const double extra = share * quantile(std::move(variances), 0.5) + least;
  for (int i = 0; i < covariance.size; ++i) covariance(i, i) += extra;
}

}  // namespace

void Scatter::add(const Point& point, const kernels::Points& kernels) {
  static const auto axes = sequence(point_width);
  cells += 1;
  sum.add(point);
  kernels.accumulate(floats(products), axes.data(), point.data(), point_width, point.data());
}

void Scatter::add(const Scatter& other) {
  cells += other.cells;
  sum.add(other.sum);
  for (int k = 0; k < point_width; ++k) products[k].add(other.products[k]);
}

Point Scatter::mean() const {
  Point result = sum;
  result.scale(1 / cells);
  return result;
}

Point discriminant(const Scatter& first, const Scatter& second, int num_axes) {
  const double cells = first.cells + second.cells;
  Symmetric covariance = squares(first, num_axes, 1 / cells);
  covariance.add(squares(second, num_axes, 1 / cells), 1);
  steady(covariance, 0.05 + num_axes / cells);
  const Point step = second.mean() - first.mean();
  const auto solved =
      Cholesky(std::move(covariance)).solve({step.begin(), step.begin() + num_axes});
  Point direction{};
  std::copy(solved.begin(), solved.end(), direction.begin());
  return direction;
}

Shapes fit_shapes(const PointList& points, const Labels& labels, int num_axes,
                  const Runner& runner) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  const auto members = members_of(labels);
  std::vector<Scatter> groups(members.size());
  runner.for_each(length(groups), [&](std::int64_t k, int) {
    for (const std::int64_t i : members[k]) groups[k].add(points[i], kernels);
  });
  Shapes shapes;
  auto& [means, whitening, densities] = shapes;
  Symmetric pooled{num_axes};
  for (const Scatter& group : groups) pooled.add(squares(group, num_axes, 1.0 / length(points)), 1);
  steady(pooled, 0.01 + num_axes / static_cast<double>(points.size()));
  for (const Scatter& group : groups) {
    const double weight = 1 / (group.cells + tuning.pooled_cells);
    Symmetric covariance = squares(group, num_axes, weight);
    covariance.add(pooled, tuning.pooled_cells * weight);
    const Cholesky root(std::move(covariance));
    double log_density = portable::log(group.cells);
    for (int axis = 0; axis < num_axes; ++axis) log_density -= portable::log(root.diagonal(axis));
    const PointList columns = as_points(root.whitening(point_width));
    whitening.insert(whitening.end(), columns.begin(), columns.end());
    means.push_back(group.mean());
    densities.push_back(
        static_cast<float>(portable::exp(2 * log_density / (tail_freedom + num_axes))));
  }
  return shapes;
}

std::int32_t Shapes::nearest(const Point& point, const kernels::Points& kernels) const {
  const auto num_axes = static_cast<int>(whitening.size() / means.size());
  std::pair<float, std::int32_t> best(1e30F, 0);
  for (std::int32_t k = 0; k < length(means); ++k) {
    Point white;
    kernels.multiply(whitening[k * num_axes].data(), (point - means[k]).data(), num_axes,
                     white.data());
    best = std::min(best, {(tail_freedom + white.dot(white)) / densities[k], k});
  }
  return best.second;
}

}  // namespace neurocensus
