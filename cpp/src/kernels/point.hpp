#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "kernels/points.hpp"

namespace neurocensus {

using kernels::point_width;

/// A cell's coordinates, or a gene's weights for them.
struct alignas(64) Point : std::array<float, point_width> {
  void add(const Point& other, float weight = 1) {
    for (int k = 0; k < point_width; ++k) (*this)[k] += weight * other[k];
  }
  void scale(float factor) {
    for (float& value : *this) value *= factor;
  }
  void scale(const Point& factors) {
    for (int k = 0; k < point_width; ++k) (*this)[k] *= factors[k];
  }
  [[nodiscard]] float dot(const Point& other) const {
    std::array<float, 8> sums{};
    for (int k = 0; k < point_width; k += 8) {
      for (int lane = 0; lane < 8; ++lane) sums[lane] += (*this)[k + lane] * other[k + lane];
    }
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) +
           ((sums[2] + sums[6]) + (sums[3] + sums[7]));
  }
  [[nodiscard]] Point operator-(const Point& other) const {
    Point difference = *this;
    difference.add(other, -1);
    return difference;
  }
};
using PointList = std::vector<Point>;

inline float* floats(PointList& points) { return reinterpret_cast<float*>(points.data()); }
inline const float* floats(const PointList& points) {
  return reinterpret_cast<const float*>(points.data());
}

/// As a plain array for a pass, and back.
[[nodiscard]] inline std::vector<float> flatten(const PointList& points) {
  return {floats(points), floats(points) + points.size() * point_width};
}
[[nodiscard]] inline PointList as_points(const std::vector<float>& values) {
  PointList points(values.size() / point_width);
  if (!points.empty()) std::memcpy(floats(points), values.data(), points.size() * sizeof(Point));
  return points;
}

}  // namespace neurocensus
