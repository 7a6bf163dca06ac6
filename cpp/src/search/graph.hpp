#pragma once

// Cells joined to their nearest neighbours, and the communities among them.

#include <cstdint>
#include <vector>

#include "runtime/basics.hpp"
#include "runtime/runner.hpp"
#include "search/nearest.hpp"

namespace neurocensus {

/// Every edge is listed from both ends.
struct Graph {
  struct Edge {
    std::int32_t to;
    float weight;
  };
  std::vector<std::int32_t> offsets{0};
  std::vector<Edge> edges;

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(offsets.size()) - 1; }
  /// The graph of the groups. Edges inside a group become a loop, and those of label -1 are lost.
  [[nodiscard]] Graph between(const Labels& labels) const;
};

/// Edges to the nearest points, weighted by the neighbours that the two ends share.
[[nodiscard]] Graph shared_neighbours(const Nearest& neighbours, const Runner& runner);

/// Groups of high modularity (Blondel et al. 2008). Two groups stay apart if the edges between them
/// are fewer than `resolution` times what their sizes would give by chance.
[[nodiscard]] Labels communities(const Graph& graph, double resolution, std::uint64_t seed);

/// The same, built from the groups of nodes that several searches all keep together. Along a
/// continuum, one search's cuts depend on the order of the cells.
[[nodiscard]] Labels agreed_communities(const Graph& graph, double resolution,
                                        const Runner& runner);

}  // namespace neurocensus
