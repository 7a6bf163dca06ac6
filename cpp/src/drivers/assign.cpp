#include <algorithm>
#include <iterator>
#include <limits>
#include <optional>
#include <utility>

#include "model/partition.hpp"
#include "model/prepare.hpp"
#include "neurocensus/cluster.hpp"
#include "quality/census.hpp"
#include "quality/screen.hpp"
#include "reference/mapping.hpp"

namespace neurocensus {
namespace {

constexpr float not_examined = std::numeric_limits<float>::quiet_NaN();
/// Enough known cells to learn how they spread, when the unknown are screened beside them.
constexpr std::int64_t company_cells = 20000;

void validate(const CountSource& counts, const Model& model, const Levels& levels,
              const Labels& batches, const MapOptions& options) {
  model.validate();
  require(model.num_genes == counts.num_genes(), "The model and the counts have different genes.");
  for (const Labels& level : levels) {
    require(length(level) == model.num_clusters() &&
                count_groups(level, length(level), "label") <= length(level),
            "Each level needs a label for each cluster.");
  }
  if (!batches.empty()) count_groups(batches, counts.num_cells(), "batch");
  require(options.mitochondrial.empty() || length(options.mitochondrial) == counts.num_genes(),
          "The mask of mitochondrial genes must have one entry per gene.");
}

/// The new cells that fit the model, as clusters against which any cell can be held.
class Company {
 public:
  Company(Partition& partition, const MapOptions& options, const Runner& runner)
      : options_{true, false, options.mitochondrial},
        runner_(&runner),
        numbers_(partition.drop_empty()),
        founders_(partition.labels()),
        profiles_(partition.profiles()),
        distances_(distances(sketch(profiles_, true, runner), runner)),
        tree_(ward_tree(distances_, profiles_.cells())) {}

  /// Screens those of `cells` whose cluster, in the model's `labels`, has company.
  void screen(Dataset data, const CellList& cells, const Labels& labels, Quality& quality) const {
    Assignment own(data.num_cells());
    Labels founders(data.num_cells(), unassigned);
    data.used.clear();
    for (const std::int64_t cell : cells) {
      const std::int32_t k = labels[cell];
      if (k < 0 || k >= length(numbers_) || numbers_[k] < 0) continue;
      data.used.push_back(cell);
      own.labels[cell] = numbers_[k];
      founders[cell] = founders_[cell];
    }
    if (data.used.empty()) return;
    std::vector<State> states;
    screen_cells(data, profiles_, distances_, tree_, founders, options_, own, quality, states,
                 *runner_);
    relabel(quality.partners, model_numbers());
  }

 private:
  /// The model's number for each cluster.
  [[nodiscard]] Labels model_numbers() const {
    Labels kept;
    for (const Labels& members : members_of<std::int32_t>(numbers_)) kept.push_back(members[0]);
    return kept;
  }

  ScreenOptions options_;
  const Runner* runner_;
  Labels numbers_;  ///< For each of the model's clusters.
  Labels founders_;
  Profiles profiles_;
  Distances distances_;
  Tree tree_;
};

/// Flags doublets and damaged cells. That explains a poor fit, so they keep their nearest label.
void flag(const Dataset& data, const MapOptions& options, reference::Draft& draft,
          const Runner& runner) {
  const Labels& labels = draft.mapping.cells.labels;
  Labels fitting = labels;
  CellList known;
  CellList unknown;
  for (const std::int64_t cell : data.used) {
    if (draft.objections[cell] != Reason::none) fitting[cell] = unassigned;
    (draft.objections[cell] == Reason::unknown ? unknown : known).push_back(cell);
  }
  Partition partition(data, runner);
  partition.set_labels(std::move(fitting));
  if (partition.num_clusters() == 0) return;
  const Company company(partition, options, runner);
  Quality& quality = draft.mapping.quality;
  company.screen(data, known, labels, quality);
  // Damaged cells are often many and alike enough to pass for an unknown type. But a true one lies
  // between the known types, as doublets do, so it must neither be called so nor raise their rate.
  if (!unknown.empty()) {
    const CellList some = draw(known, company_cells, 0, 0);
    CellList cells;
    std::merge(some.begin(), some.end(), unknown.begin(), unknown.end(), std::back_inserter(cells));
    Quality trial(data.num_cells());
    company.screen(data, cells, labels, trial);
    for (const std::int64_t cell : unknown) {
      if (trial.flags[cell] == Flag::damaged) quality.flags[cell] = Flag::damaged;
    }
  }
  for (const std::int64_t cell : data.used) {
    if (quality.flags[cell] != Flag::none) draft.objections[cell] = Reason::none;
  }
}

Mapping label(const CountSource& counts, const Model& model, const Levels& levels,
              const Labels& batches, const MapOptions& options, bool screens,
              const Execution& execution) {
  validate(counts, model, levels, batches, options);
  const Runner runner(execution);
  runner.report("Checking counts", 0, 0);
  auto depths = counts.depths(model.depth_weights, runner.nested());
  Quality quality(options.flag_cells ? counts.num_cells() : 0);
  std::optional<Dataset> data;
  if (options.flag_cells && !with_counts(depths).empty()) {
    Design design{options.gene_mask, {}, batches};
    for (std::int32_t& batch : design.batches) ++batch;  // Here -1 is a batch like any other.
    compact(design.batches);
    data = prepare(counts, design, 0, runner);
    call_cells(*data, options.mitochondrial, quality, runner);
    for (std::size_t cell = 0; cell < depths.size(); ++cell) {
      if (data->cells.depths[cell] > 0) continue;
      depths[cell] = 0;
      quality.flags[cell] = Flag::empty;
    }
  }
  reference::Draft draft = reference::map_batches(counts, model, levels, batches, depths, runner);
  std::fill(quality.doublet_scores.begin(), quality.doublet_scores.end(), not_examined);
  draft.mapping.quality = std::move(quality);
  if (data && screens) flag(*data, options, draft, runner);
  return reference::settle(std::move(draft));
}

}  // namespace

Mapping map_cells(const CountSource& counts, const Model& model, const Levels& levels,
                  const std::vector<std::int32_t>& batches, const MapOptions& options,
                  const Execution& execution) {
  return label(counts, model, levels, batches, options, true, execution);
}

Assignment assign(const CountSource& counts, const Model& model,
                  const std::vector<std::int32_t>& batches, const Execution& execution) {
  return label(counts, model, {}, batches, {}, false, execution).cells;
}

}  // namespace neurocensus
