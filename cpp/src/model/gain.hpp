#pragma once

#include <vector>

#include "model/moments.hpp"

namespace neurocensus {

/// What the penalised score gains when two groups are kept apart rather than joined, in nats.
///
/// It is the log-likelihood gained on the genes that differ, less the cost of naming those genes,
/// their means and each cell's side. Dispersions are those of the joined group, so that no gene can
/// pay for a split by its own spread: only genes that vary together can.
[[nodiscard]] double split_gain(const Moments& first, const Moments& second, const Dataset& data,
                                const kernels::Mixture& kernels);

}  // namespace neurocensus
