#pragma once

#include <cstdint>

#include "counts/dataset.hpp"

namespace neurocensus {

/// Checks the counts and the design, and measures each cell's depth.
///
/// A plain total follows a cell's few most expressed genes, and so makes all its other genes rise
/// and fall together. Each gene is therefore weighted by the Poisson share of its variance.
[[nodiscard]] Dataset prepare(const CountSource& counts, const Design& design, std::uint64_t seed,
                              const Runner& runner);

}  // namespace neurocensus
