#pragma once

// Every cell, held against its own cluster and against the others.

#include <cstdint>
#include <vector>

#include "counts/dataset.hpp"
#include "model/profiles.hpp"
#include "neurocensus/cluster.hpp"

namespace neurocensus {

constexpr int max_states = 6;

struct ScreenOptions {
  bool flag_cells = true;
  bool move_cells = true;
  std::vector<std::uint8_t> mitochondrial;
};

/// Places each labelled cell on the lines from its cluster to the others. From that come its
/// runner-up and probability, its scores for the states, and whether it is a doublet or damaged. A
/// cell that clearly lies in a neighbouring cluster moves there.
///
/// How the cells of a cluster spread is learnt from those that `founders` has in it.
void screen_cells(const Dataset& data, const Profiles& profiles, const Distances& distances,
                  const Tree& tree, const Labels& founders, const ScreenOptions& options,
                  Assignment& cells, Quality& quality, std::vector<State>& states,
                  const Runner& runner);

/// Tables: those of a `Census`, the profiles of the tree's nodes, each cluster's `ends`, and the
/// states. Inputs: `depths`, `batches` and `labels`. Outputs: the census, and `places`.
extern const Pass::Kind screen_pass;

}  // namespace neurocensus
