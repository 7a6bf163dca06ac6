#pragma once

#include <cstdint>
#include <vector>

#include "kernels/point.hpp"
#include "runtime/basics.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

struct Nearest {
  int count = 0;                     ///< For each point.
  std::vector<std::int32_t> points;  ///< Nearest first; -1 where there are too few.
  std::vector<float> distances;      ///< Squared.
};

/// Each point's nearest, along the first `num_axes`, among those of other batches. With no batches,
/// among all the others.
[[nodiscard]] Nearest nearest_points(PointList points, int num_axes, int count,
                                     const Labels& batches, const Runner& runner);

}  // namespace neurocensus
