#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "neurocensus/execution.hpp"
#include "neurocensus/model.hpp"
#include "neurocensus/quality.hpp"
#include "neurocensus/separation.hpp"
#include "neurocensus/source.hpp"
#include "neurocensus/tree.hpp"

namespace neurocensus {

enum class Preset : std::uint8_t {
  standard,  ///< Depth, dispersion and batches in the model; works from bounded samples.
  paper      ///< As published by Harris et al. (2018); holds every count in memory.
};

/// The state of a run after a round, as named arrays that are simple to store.
struct Checkpoint {
  std::uint64_t fingerprint = 0;  ///< Of the counts, the design and the options.
  std::map<std::string, std::vector<std::int32_t>> integers;
  std::map<std::string, std::vector<double>> reals;
};

struct ClusterOptions {
  Preset preset = Preset::standard;
  /// Most rounds of splitting. A run ends sooner once nothing is left to split.
  std::int32_t rounds = 50;
  /// Smallest cluster, for the standard preset. Lower values reveal rarer types, and admit more
  /// clusters of doublets and damaged cells.
  std::int32_t min_cells = 5;
  /// |S| of the paper preset. The standard preset chooses its own.
  std::int32_t num_genes = 150;
  std::uint64_t seed = 0;
  /// Whether the standard preset flags empty droplets, doublets and damaged cells, and keeps them
  /// from shaping the clusters.
  bool flag_cells = true;
  /// Non-zero for each mitochondrial gene; may be empty. Their share tells of damage.
  std::vector<std::uint8_t> mitochondrial;
  /// A label for each cell to start from, numbered from 0; `unassigned` where it is unknown.
  std::vector<std::int32_t> initial_labels;
  /// A run stops with an error rather than let its tables of clusters by genes, or the paper
  /// preset's copy of the counts, pass this many bytes. 0 means no limit.
  std::int64_t max_memory = 0;
  /// Called after each round.
  std::function<void(const Checkpoint&)> save;
  /// Carry on from here, to the result of an uninterrupted run. Other counts or options are
  /// refused.
  std::optional<Checkpoint> resume;
};

/// Genes that rise and fall together within several types, as in division or stress.
struct State {
  std::vector<std::int32_t> genes;  ///< Strongest first.
  std::vector<float> weights;       ///< Their squares add up to 1.
  std::vector<float> scores;  ///< For each cell, in standard deviations from its type's median.
};

/// Clusters are numbered from left to right in their tree, and types and classes by their first
/// cluster. In the standard preset every type and every class is a branch of the tree.
struct Clustering {
  Assignment cells;  ///< Empty droplets, and cells outside the design, are `unassigned`.
  Quality quality;   ///< Empty for the paper preset.
  Model model;
  Tree tree;
  std::vector<std::int32_t> types;    ///< For each cluster.
  std::vector<std::int32_t> classes;  ///< For each cluster. A class is a family of types.
  std::vector<double> isolation;      ///< For each cluster, in bits per cell.
  /// For each cluster and each type, how much of it recurs when cells are resampled, from 0 to 1.
  /// Empty for the paper preset.
  std::vector<double> stability;
  std::vector<double> type_stability;
  std::vector<State> states;
  std::vector<double> gene_gains;  ///< For each gene, the log-likelihood that clusters add: Y_g.
  std::vector<Separation> pairs;   ///< Of neighbouring clusters.
  double score = 0;                ///< The penalised log-likelihood, relative to one cluster.
  std::int32_t rounds = 0;
  bool converged = false;  ///< False if the limit on rounds ended the run.
};

/// Groups cells by their raw counts. Throws `std::invalid_argument` on bad counts or options.
[[nodiscard]] Clustering cluster(const CountSource& counts, const Design& design = {},
                                 const ClusterOptions& options = {},
                                 const Execution& execution = {});

struct ClusterNames {
  std::vector<std::string> clusters;
  std::vector<std::string> types;
  std::vector<std::string> classes;
};

/// Names like `Calb2.Vip.Nos1`, by `group_names`, from a sample of the cells that have no flag.
[[nodiscard]] ClusterNames cluster_names(const CountSource& counts, const Clustering& clustering,
                                         const std::vector<std::string>& gene_names,
                                         const Execution& execution = {});

/// The standard preset's model of given groups, which `labels` number from 0 without a gap.
[[nodiscard]] Model fit_model(const CountSource& counts, const std::vector<std::int32_t>& labels,
                              const Design& design = {}, std::uint64_t seed = 0,
                              const Execution& execution = {});

/// How to keep `cluster` within some bytes of memory.
struct MemoryPlan {
  std::int64_t max_memory = 0;  ///< For `ClusterOptions`. If not positive, the bytes that lack.
  int num_threads = 1;          ///< For `Execution`: those whose samples fit.
};

[[nodiscard]] MemoryPlan plan_memory(const CountSource& counts, std::int64_t bytes,
                                     const Execution& execution = {});

/// Labels new cells, whose genes are the model's (see `Model::for_genes`). A cell that fits no
/// cluster is `unassigned`, and its runner-up is the nearest cluster. `batches` may be empty, or
/// give each cell's batch; every batch is taken as new. Empty droplets are `unassigned` too.
/// `map_cells` also gives levels, reasons and flags.
[[nodiscard]] Assignment assign(const CountSource& counts, const Model& model,
                                const std::vector<std::int32_t>& batches = {},
                                const Execution& execution = {});

}  // namespace neurocensus
