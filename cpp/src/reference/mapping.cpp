#include "reference/mapping.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "kernels/mixture.hpp"
#include "reference/batch.hpp"

namespace neurocensus {
namespace reference {
namespace {

constexpr std::int64_t sample_cells = 4000;
constexpr float sure = 0.5;
/// Half-deviance that a count may have before it adds to the misfit.
constexpr float misfit_allowance = 4;
/// Added to a cell's detected genes, so that one burst in a shallow cell is no great misfit.
constexpr std::int64_t misfit_prior_genes = 200;
/// A cell may fit this many times worse than nine in ten of its batch.
constexpr float misfit_factor = 6;
constexpr float min_misfit_limit = 0.2F;
constexpr std::int64_t min_cells_for_limit = 20;
/// The means of a cluster of this many cells are rough enough to double the limit.
constexpr double rough_cluster_cells = 15;

/// Follows the likeliest label down the levels, and returns the likeliest cluster under it.
std::int32_t descend(const Indices& levels, Floats posterior, std::int32_t* labels,
                     float* probabilities) {
  const std::int64_t count = length(posterior);
  Floats sums;
  for (std::int64_t level = 0; level < length(levels) / count; ++level) {
    const std::int32_t* label_of = &levels[level * count];
    sums.assign(count + 1, 0);
    for (std::int64_t k = 0; k < count; ++k) sums[label_of[k] + 1] += posterior[k];
    labels[level] = argmax(sums) - 1;
    probabilities[level] = std::min(sums[labels[level] + 1], 1.0F);
    for (std::int64_t k = 0; k < count; ++k) posterior[k] *= label_of[k] == labels[level] ? 1 : 0;
  }
  return argmax(posterior);
}

Pass::Work prepare_mapping(const Arrays& tables, const Runner& /*runner*/) {
  return [&tables](const PassCells& cells) {
    const auto table = [&](const char* name) -> const Floats& { return tables.get<float>(name); };
    const Floats& weights = table("weights");
    const Floats& offsets = table("offsets");
    const Floats& means = table("means");
    const Floats& factors = table("factors");
    const Floats& dispersions = table("dispersions");
    const float typical_depth = table("typical_depth")[0];
    const Indices& slots = tables.get<std::int32_t>("slots");
    const Indices& used = tables.get<std::int32_t>("used");
    const Indices& levels = tables.get<std::int32_t>("levels");
    const Floats& depths = cells.input<float>("depths");
    const auto num_genes = static_cast<std::int32_t>(slots.size());
    const std::int64_t num_clusters = length(means) / num_genes;
    const std::int64_t num_levels = length(levels) / num_clusters;

    Arrays outputs;
    auto& clusters = outputs.put("clusters", Indices(cells.size()));
    auto& seconds = outputs.put("seconds", Indices(cells.size(), unassigned));
    auto& unknown = outputs.put("unknown", Indices(cells.size()));
    auto& chances = outputs.put("chances", Floats(cells.size()));
    auto& margins =
        outputs.put("margins", Floats(cells.size(), std::numeric_limits<float>::infinity()));
    auto& misfits = outputs.put("misfits", Floats(cells.size()));
    auto& labels = outputs.put("labels", Indices(cells.size() * num_levels));
    auto& probabilities = outputs.put("probabilities", Floats(cells.size() * num_levels));
    const auto mixture = kernels::select<kernels::Mixture>(cells.runner.instruction_set());
    const auto kernels = kernels_of(cells.runner);
    struct alignas(64) Room {
      Indices genes;
      Floats values;
      Floats scores;
    };
    std::vector<Room> rooms(cells.runner.num_threads());
    cells.for_each([&](std::int64_t i, Row row, int thread) {
      Room& room = rooms[thread];
      room.genes.resize(row.size + kernels::panel_width);
      room.values.resize(room.genes.size());
      const auto select = [&](const Indices& places) {
        return Row{room.genes.data(), room.values.data(),
                   mixture.select_entries(places.data(), 0, num_genes, row.genes, row.values,
                                          row.size, room.genes.data(), room.values.data())};
      };
      const Row logs = select(slots);
      kernels.log1p(logs.values, typical_depth / depths[i], logs.size, room.values.data());
      score(weights, offsets, logs, room.scores, cells.runner);
      unknown[i] = static_cast<std::int32_t>(argmax(room.scores) >= num_clusters);
      room.scores.resize(num_clusters);
      Floats posterior = room.scores;
      softmax(posterior);
      const std::int32_t best = clusters[i] = descend(
          levels, posterior, labels.data() + i * num_levels, probabilities.data() + i * num_levels);
      chances[i] = posterior[best];
      if (num_clusters > 1) {
        const float top = std::exchange(room.scores[best], std::numeric_limits<float>::lowest());
        seconds[i] = argmax(room.scores);
        margins[i] = top - room.scores[seconds[i]];
      }
      const Row counts = select(used);
      misfits[i] = mixture.excess_deviance(&means[std::int64_t{best} * num_genes], factors.data(),
                                           dispersions.data(), depths[i], misfit_allowance,
                                           counts.genes, counts.values, counts.size) /
                   static_cast<float>(counts.size + misfit_prior_genes);
    });
    return outputs;
  };
}

/// Genes with no counts in a sample, if no cluster could lack so many: padding, as when a panel is
/// joined to whole transcriptomes.
Indices find_padding(const Model& model, const SparseRows& sample) {
  constexpr double surely_seen = 5;
  constexpr double padded_share = 0.1;
  Floats seen(model.num_genes);
  for (std::size_t i = 0; i < sample.genes.size(); ++i) seen[sample.genes[i]] += sample.values[i];
  Indices silent;
  double depth = 0;
  for (std::int32_t g = 0; g < model.num_genes; ++g) {
    depth += seen[g] * model.depth_weights[g];
    if (seen[g] == 0 && model.depth_weights[g] > 0) silent.push_back(g);
  }
  for (std::int64_t k = 0; k < model.num_clusters(); ++k) {
    const float* means = &model.means[k * model.num_genes];
    double whole = 0;
    double missing = 0;
    for (std::int64_t g = 0; g < model.num_genes; ++g) whole += means[g] * model.depth_weights[g];
    double kept = whole;
    for (const std::int32_t g : silent) kept -= means[g] * model.depth_weights[g];
    for (const std::int32_t g : silent) {
      if (depth * means[g] > surely_seen * kept) missing += means[g] * model.depth_weights[g];
    }
    if (depth == 0 || missing < padded_share * whole) return {};
  }
  return silent;
}

Model without_genes(const Model& model, const Indices& genes) {
  Indices places = sequence(model.num_genes);
  for (const std::int32_t g : genes) places[g] = -1;
  return model.for_genes(places);
}

/// The tables of the pass that are the same for every batch.
Arrays shared_tables(const Model& model, const Levels& levels) {
  Arrays tables{{"means", model.means},
                {"dispersions", model.dispersions},
                {"typical_depth", Floats{static_cast<float>(model.typical_depth)}}};
  Indices& used = tables.put("used", sequence(model.num_genes));
  for (std::int32_t& g : used) g = model.depth_weights[g] > 0 ? g : -1;
  Indices& flat = tables.put("levels", Indices());
  for (const Indices& level : levels) flat.insert(flat.end(), level.begin(), level.end());
  return tables;
}

/// Copies one batch's outputs into the draft, and notes the labels that are not safe.
void record(const Arrays& found, const CellList& cells, const Model& model, Draft& draft) {
  Mapping& result = draft.mapping;
  const Indices& clusters = found.get<std::int32_t>("clusters");
  const Indices& seconds = found.get<std::int32_t>("seconds");
  const Indices& unknown = found.get<std::int32_t>("unknown");
  const Indices& labels = found.get<std::int32_t>("labels");
  const Floats& chances = found.get<float>("chances");
  const Floats& margins = found.get<float>("margins");
  const Floats& misfits = found.get<float>("misfits");
  const Floats& probabilities = found.get<float>("probabilities");
  const std::int64_t num_levels = length(labels) / length(cells);
  Floats usual;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (unknown[i] == 0) usual.push_back(misfits[i]);
  }
  const float high = length(usual) < min_cells_for_limit ? 0 : quantile(usual, 0.9);
  for (std::int64_t i = 0; i < length(cells); ++i) {
    const std::int64_t cell = cells[i];
    const std::int32_t k = clusters[i];
    const float least = model.misfit_limits.empty() ? 0 : model.misfit_limits[k];
    const double limit = std::max({misfit_factor * high, min_misfit_limit, least}) *
                         (1 + rough_cluster_cells / cluster_size(model, k));
    result.cells.margins[cell] = margins[i];
    result.cells.misfits[cell] = misfits[i];
    if (unknown[i] != 0 || misfits[i] > limit) {
      draft.objections[cell] = unknown[i] != 0 ? Reason::unknown : Reason::misfit;
    }
    result.reasons[cell] = Reason::none;
    result.cells.labels[cell] = k;
    result.cells.runners_up[cell] = seconds[i];
    result.cells.probabilities[cell] = chances[i];
    for (std::int64_t level = 0; level < num_levels; ++level) {
      const float probability = result.probabilities[cell * num_levels + level] =
          probabilities[i * num_levels + level];
      if (level > 0 && probability < sure) result.reasons[cell] = Reason::unsure;
      if (result.reasons[cell] == Reason::none) {
        result.labels[cell * num_levels + level] = labels[i * num_levels + level];
      }
    }
  }
}

}  // namespace
}  // namespace reference

/// Tables: a batch's classifier and factors, and the model's means and levels. Input: `depths`.
extern const Pass::Kind mapping_pass;
const Pass::Kind mapping_pass{"mapping", reference::prepare_mapping};

reference::Draft reference::map_batches(const CountSource& counts, const Model& model,
                                        const Levels& levels, const Indices& batches,
                                        const Floats& depths, const Runner& runner) {
  const std::int64_t num_cells = counts.num_cells();
  const CellList cells = with_counts(depths);
  Draft draft{{}, std::vector(num_cells, Reason::none)};
  Mapping& result = draft.mapping;
  result.cells = Assignment(num_cells);
  result.labels.assign(num_cells * levels.size(), unassigned);
  result.probabilities.resize(result.labels.size());
  result.reasons.assign(num_cells, Reason::empty);
  std::map<std::int32_t, CellList> members;
  for (const std::int64_t cell : cells) {
    members[batches.empty() ? 0 : batches[cell]].push_back(cell);
  }

  const Indices finest = levels.empty() ? sequence(model.num_clusters()) : levels.back();
  const Indices telling = highest(gene_information(model, runner), num_telling_genes);
  for (const auto& [number, batch_cells] : members) {
    runner.report("Assigning cells", length(result.shifts),
                  static_cast<std::int64_t>(members.size()));
    const CellList drawn = draw(batch_cells, sample_cells, 0, 0);
    const SparseRows sample = counts.fetch(drawn, runner.nested());
    const Indices padding = find_padding(model, sample);
    const Model reduced = padding.empty() ? Model() : without_genes(model, padding);
    const Model& own = padding.empty() ? model : reduced;
    if (padding.size() > result.padded_genes.size()) result.padded_genes = padding;

    Batch batch = fit_batch(
        own, padding.empty() ? telling : highest(gene_information(own, runner), num_telling_genes),
        finest, sample, pick(depths, drawn), runner);
    result.shifts.push_back(batch.shift);
    Arrays tables = shared_tables(own, levels);
    tables.put("slots", gene_slots(batch.genes, model.num_genes));
    tables.put("weights", std::move(batch.classifier.weights));
    tables.put("offsets", std::move(batch.classifier.offsets));
    tables.put("factors", std::move(batch.factors));
    GroupSums none;
    record(counts.run({mapping_pass, std::move(tables)}, batch_cells,
                      {{"depths", pick(depths, batch_cells)}}, none, runner.nested()),
           batch_cells, own, draft);
  }
  return draft;
}

Mapping reference::settle(Draft draft) {
  Mapping& result = draft.mapping;
  Assignment& cells = result.cells;
  for (std::int64_t cell = 0; cell < length(cells.labels); ++cell) {
    if (draft.objections[cell] == Reason::none) continue;
    result.reasons[cell] = draft.objections[cell];
    cells.runners_up[cell] = std::exchange(cells.labels[cell], unassigned);
    cells.probabilities[cell] = 0;
    const std::int64_t num_levels = length(result.labels) / length(cells.labels);
    std::fill_n(result.labels.begin() + cell * num_levels, num_levels, unassigned);
    std::fill_n(result.probabilities.begin() + cell * num_levels, num_levels, 0);
  }
  return std::move(result);
}

}  // namespace neurocensus
