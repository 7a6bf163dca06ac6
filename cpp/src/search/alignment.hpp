#pragma once

// Batches, brought together in a group's axes.

#include <cstdint>
#include <vector>

#include "search/graph.hpp"

namespace neurocensus {

/// How far each batch lies from the others, in each of some overlapping regions.
struct Alignment {
  PointList regions;  ///< Their centres. Empty without batches.
  float sharpness = 0;
  Labels slots;      ///< For each batch of the study, its place in `shifts`, or -1.
  PointList shifts;  ///< By batch, then region.

  /// The share of a point in each region.
  [[nodiscard]] Point memberships(const Point& point) const;
  void apply(Point& point, std::int32_t batch, const kernels::Points& kernels) const;
};

/// Learns the shifts from mutual nearest neighbours in different batches (Haghverdi et al. 2018).
///
/// A batch has a common shift, and each region may differ from it as far as the others show that
/// regions do. One that would need much more holds a type of its own, and is not moved onto
/// another.
[[nodiscard]] Alignment align_batches(const PointList& points, int num_axes, const Labels& batches,
                                      std::int32_t num_batches, const Runner& runner);

}  // namespace neurocensus
