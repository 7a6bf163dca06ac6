#pragma once

#include <cstdint>

#include "model/partition.hpp"
#include "neurocensus/cluster.hpp"

namespace neurocensus {

struct SearchOutcome {
  std::int32_t rounds = 0;
  bool converged = false;
};

/// The outer loop of the standard preset. Fills an empty partition.
///
/// A round seeks splits in a bounded sample of each cluster that has changed, confirms them by EM
/// on all their cells, and merges what the score no longer supports. A large atlas is first
/// clustered on a random part of its cells, so that few rounds have to read all of them.
SearchOutcome search(Partition& partition, const ClusterOptions& options, const Runner& runner);

}  // namespace neurocensus
