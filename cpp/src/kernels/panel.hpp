#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/mixture.hpp"

namespace neurocensus {

using kernels::panel_width;

/// One row of a panel, filling a cache line.
struct alignas(64) PanelRow : std::array<float, panel_width> {};
using Panel = std::vector<PanelRow>;

inline float* floats(Panel& panel) { return reinterpret_cast<float*>(panel.data()); }
inline const float* floats(const Panel& panel) {
  return reinterpret_cast<const float*>(panel.data());
}

}  // namespace neurocensus
