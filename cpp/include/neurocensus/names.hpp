#pragma once

// Names for any groups of cells. Bad arguments throw `std::invalid_argument`.

#include <cstdint>
#include <string>
#include <vector>

#include "neurocensus/markers.hpp"
#include "neurocensus/source.hpp"

namespace neurocensus {

/// Only a sample is read. A larger one lets fainter genes into names.
struct NameOptions {
  std::int64_t num_cells = 2000;      ///< Drawn evenly from all groups.
  std::int64_t cells_per_group = 30;  ///< And more, so that each group has this many.
  std::uint64_t seed = 0;
};

/// Names like `Calb2.Vip.Nos1`, unique in each level: first for the groups that `labels` number
/// from 0, then for each of the `coarser` levels. These nest, and give each group's type, each
/// group's class, and so on. Cells labelled -1, or outside the design, play no part.
///
/// A name has up to three genes, from the most general to the most particular. Each is enriched
/// over all other cells beyond sampling error, and detected in many of the group's own. A group
/// with no such gene is `Unmarked`, and a level's only group is `All`.
[[nodiscard]] std::vector<std::vector<std::string>> group_names(
    const CountSource& counts, const std::vector<std::int32_t>& labels,
    const std::vector<std::string>& gene_names,
    const std::vector<std::vector<std::int32_t>>& coarser = {}, const Design& design = {},
    const NameOptions& options = {}, const Execution& execution = {});

/// Which of some known types a group resembles. Types are positions in the list given, or -1.
struct Proposal {
  std::int32_t type = -1;
  std::int32_t runner_up = -1;
  /// The share of the type's markers that the group has, each counted from 0 to 1.
  double support = 0;
  double runner_up_support = 0;
  std::vector<std::int32_t> genes;  ///< The type's markers that the group has.
};

/// A proposal for each group. `known` lists each type's markers, as columns of `moments`.
/// Markers count by contrast between groups, so a type that all of them share is not proposed.
[[nodiscard]] std::vector<Proposal> propose_types(
    const GroupMoments& moments, const std::vector<std::vector<std::int32_t>>& known);

}  // namespace neurocensus
