#pragma once

#include "mixture/dataset.hpp"
#include "neurocensus/cluster.hpp"

namespace neurocensus::paper {

/// ProMMT as published. Of the result, it fills in the labels, model, gene gains, score and rounds.
[[nodiscard]] Clustering search(const Dataset& data, const ClusterOptions& options,
                                const Runner& runner);

}  // namespace neurocensus::paper
