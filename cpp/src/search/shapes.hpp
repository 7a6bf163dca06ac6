#pragma once

// Groups of points as ellipsoids.

#include <cstdint>
#include <vector>

#include "search/graph.hpp"

namespace neurocensus {

/// A group's size, and the sums of its points and of their outer products.
struct Scatter {
  float cells = 0;
  Point sum{};
  PointList products = PointList(point_width);

  void add(const Point& point, const kernels::Points& kernels);
  void add(const Scatter& other);
  [[nodiscard]] Point mean() const;
};

/// The direction that best parts two groups, given how the points vary inside them (Fisher's).
[[nodiscard]] Point discriminant(const Scatter& first, const Scatter& second, int num_axes);

/// A mixture of heavy-tailed ellipsoids, each drawn towards the shape that all have in common.
struct Shapes {
  PointList means;
  PointList whitening;           ///< By group, then axis.
  std::vector<float> densities;  ///< Each group's at its mean, to the power that `nearest` needs.

  [[nodiscard]] std::int32_t nearest(const Point& point, const kernels::Points& kernels) const;
};

[[nodiscard]] Shapes fit_shapes(const PointList& points, const Labels& labels, int num_axes,
                                const Runner& runner);

}  // namespace neurocensus
