#pragma once

#include "kernels/point.hpp"
#include "runtime/basics.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

/// The cells on one side of the cut, across any direction of the first `num_axes`, that best fits
/// two normal groups of one shape. Empty if one group fits about as well.
///
/// Neighbourhoods follow the widest axes, and so can miss a narrow gap across the others. This
/// search first gives every direction the same spread.
[[nodiscard]] Labels pursue(const PointList& points, const Labels& cells, int num_axes,
                            std::int64_t min_cells, const Runner& runner);

}  // namespace neurocensus
