#pragma once

// The tree of groups, grown in rounds. Each group is divided by its own cells alone.

#include <cstdint>
#include <vector>

#include "counts/dataset.hpp"
#include "neurocensus/cluster.hpp"

namespace neurocensus {

struct SearchTree {
  struct Branch {
    std::int32_t parent = -1;
    std::int32_t lineage = 0;  ///< Branches that differ in it are never one type.
    std::int32_t rival = -1;   ///< The sibling with which resampling most confuses it.
    bool pending = true;       ///< It has yet to be searched.
    float markers = 0;         ///< That set its lineage apart.
    float stability = 1;       ///< Among its siblings.
  };
  std::vector<Branch> branches;  ///< Parents come first.
  Labels leaves;                 ///< Each cell's branch.
  std::int32_t rounds = 0;

  [[nodiscard]] bool finished() const;
  /// For each group, the share of it that resampling gives back. `groups` has each leaf's, or -1.
  [[nodiscard]] std::vector<double> stability(const Labels& groups) const;
};

/// A tree with every cell at the root.
[[nodiscard]] SearchTree plant(const Dataset& data);

/// A tree whose first branches are the given groups, which cover all the cells.
[[nodiscard]] SearchTree plant(const Dataset& data, const Labels& groups,
                               const ClusterOptions& options, const Runner& runner);

/// Divides the pending branches round by round, and saves a checkpoint after each.
void grow(SearchTree& tree, const Dataset& data, const ClusterOptions& options,
          const Runner& runner);

/// Whether a checkpoint holds a tree. One of version 1 has only labels.
[[nodiscard]] bool holds_tree(const Checkpoint& checkpoint);
[[nodiscard]] SearchTree restore(const Checkpoint& saved, const Dataset& data);

}  // namespace neurocensus
