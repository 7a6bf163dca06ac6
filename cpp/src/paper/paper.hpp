#pragma once

#include "counts/dataset.hpp"
#include "neurocensus/cluster.hpp"

namespace neurocensus::paper {

/// ProMMT as published, and frozen: the only way into this folder. Of the result, it fills in the
/// cells, model, tree, gene gains, score and rounds.
[[nodiscard]] Clustering cluster(const Dataset& data, const ClusterOptions& options,
                                 const Runner& runner);

}  // namespace neurocensus::paper
