#pragma once

// Using a taxonomy: a model of given labels, labels for new cells, and a panel of genes.

#include <cstdint>
#include <vector>

#include "neurocensus/execution.hpp"
#include "neurocensus/model.hpp"
#include "neurocensus/quality.hpp"
#include "neurocensus/source.hpp"

namespace neurocensus {

/// For each level from coarse to fine, a label for each of a model's clusters, numbered from 0.
/// It is `unassigned` where a branch ends above that level.
using Levels = std::vector<std::vector<std::int32_t>>;

/// Cells whose label is known, and the label that a model gave them.
struct Trial {
  std::vector<std::int32_t> truths;
  std::vector<std::int32_t> calls;
};

struct Training {
  Model model;
  std::vector<std::int32_t> labels;  ///< Of each cluster. A varied label has several.
  Trial held_out;                    ///< Labels with a single cell are not tried.
};

/// A model of `labels`, which are numbered from 0 without a gap, or `unassigned`. It reads every
/// cell's depth, and fits to a sample in which rare labels are kept whole.
[[nodiscard]] Training train(const CountSource& counts, const std::vector<std::int32_t>& labels,
                             const Design& design = {}, std::uint64_t seed = 0,
                             const Execution& execution = {});

/// A model of classes x genes mean counts, with equal priors and the article's dispersion, r = 2.
[[nodiscard]] Model model_of_means(const std::vector<float>& means, std::int64_t num_genes);

/// Why a cell lacks a label at some level.
enum class Reason : std::uint8_t {
  none,
  empty,    ///< It is an empty droplet, or has no counts in the model's genes.
  unknown,  ///< It is one of a group of like cells that fits no cluster.
  misfit,   ///< It has far more of some genes than its nearest cluster.
  unsure    ///< It stops at a parent, none of whose children has a probability of one half.
};

struct MapOptions {
  /// Leave empty droplets without a label, and flag doublets and damaged cells, as `cluster` does.
  /// Each cell is held against the other new cells with its label, rather than against the model.
  bool flag_cells = true;
  std::vector<std::uint8_t> mitochondrial;  ///< For each gene. May be empty.
  /// The genes by which cells are flagged, which the model need not know. Empty for all.
  std::vector<std::uint8_t> gene_mask;
};

struct Mapping {
  /// A cell that is only unsure keeps its likeliest cluster. One that fits none has the nearest as
  /// its runner-up.
  Assignment cells;
  std::vector<std::int32_t> labels;  ///< Cells x levels.
  std::vector<float> probabilities;  ///< Cells x levels: of the likeliest label, given or not.
  std::vector<Reason> reasons;
  std::vector<std::int32_t> padded_genes;  ///< Taken as not measured, though they have a column.
  /// For each batch, the standard deviation of its genes' log ratios to the model.
  std::vector<double> shifts;
  /// Empty without `flag_cells`. Doublets and damaged cells keep their nearest label. Where a
  /// cell is empty or looks like an unknown type, its doublet score is NaN and its census may be 0.
  Quality quality;
};

/// Labels new cells, whose genes are the model's (see `Model::for_genes`). Each batch, or all the
/// cells if `batches` is empty, is first compared with the model, from a sample.
[[nodiscard]] Mapping map_cells(const CountSource& counts, const Model& model, const Levels& levels,
                                const std::vector<std::int32_t>& batches = {},
                                const MapOptions& options = {}, const Execution& execution = {});

/// Draws cells of each label from the model, and labels them by `genes` alone. `labels` has one
/// entry for each cluster.
[[nodiscard]] Trial simulate_trial(const Model& model, const std::vector<std::int32_t>& labels,
                                   const std::vector<std::int32_t>& genes, std::uint64_t seed = 0,
                                   const Execution& execution = {});

/// The `required` genes, and then the best of `allowed` in turn until there are `count`, for
/// telling apart clusters with different `labels`.
[[nodiscard]] std::vector<std::int32_t> choose_panel(const Model& model,
                                                     const std::vector<std::int32_t>& labels,
                                                     std::int32_t count,
                                                     const std::vector<std::int32_t>& required,
                                                     const std::vector<std::int32_t>& allowed,
                                                     const Execution& execution = {});

}  // namespace neurocensus
