#include "model/e_step.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <memory>
#include <stdexcept>
#include <utility>

#include "kernels/dispatch.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

constexpr double impossible = -std::numeric_limits<double>::infinity();
/// The screening genes hold this share of a typical cell's non-zeros.
constexpr double screen_share = 0.2;
/// A panel is ruled out when, on the screening genes, its best cluster trails by `screen_margin`
/// nats plus `screen_slack` of the worst panel's deficit, which grows with the cell's depth.
constexpr double screen_margin = 25;
constexpr double screen_slack = 0.1;
/// Half-deviance that a count may have before it adds to the misfit.
constexpr float misfit_allowance = 4;
/// Added to a cell's detected genes, so that one burst in a shallow cell is no great misfit.
constexpr std::int64_t misfit_prior_genes = 200;
/// Bounds on the terms u and e, so that a product of four sums stays within single precision.
constexpr float smallest_term = 1e-8F;
constexpr float largest_term = 1e8F;
constexpr double largest_depth = 1e5;

/// The model's genes by how much they vary between clusters for each non-zero that they cost, and
/// how many of them make the screen.
std::pair<std::vector<std::int32_t>, std::int64_t> rank_for_screen(const Model& model) {
  const auto size = model.genes.size();
  std::vector<double> roots(size);
  std::vector<double> means(size);
  for (std::int32_t k = 0; k < model.num_clusters(); ++k) {
    for (std::size_t i = 0; i < size; ++i) {
      const double mean = model.typical_depth * model.means[k * model.num_genes + model.genes[i]];
      roots[i] += std::sqrt(mean) / model.num_clusters();
      means[i] += mean / model.num_clusters();
    }
  }
  const auto cost = [&](std::size_t i) { return means[i] / (1 + means[i]); };
  std::vector<std::pair<double, std::size_t>> ranked;
  double budget = 0;
  for (std::size_t i = 0; i < size; ++i) {
    const double noise = 1 + means[i] * model.dispersions[model.genes[i]];
    ranked.emplace_back((roots[i] * roots[i] - means[i]) / noise / cost(i), i);
    budget += screen_share * cost(i);
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<std::int32_t> genes;
  std::int64_t screened = 0;
  for (const auto& entry : ranked) {
    genes.push_back(model.genes[entry.second]);
    screened += budget > 0 ? 1 : 0;
    budget -= cost(entry.second);
  }
  return {genes, screened};
}

const float* panel_floats(const Panel& panels, std::int64_t panel, std::int64_t num_genes) {
  return floats(panels) + panel * num_genes * panel_width;
}

const float* or_null(const std::vector<float>& values) {
  return values.empty() ? nullptr : values.data();
}

/// The best and second-best clusters in the panels that are not ruled out.
std::pair<std::int32_t, std::int32_t> two_best(const Scorer::Workspace& workspace) {
  std::pair best(unassigned, unassigned);
  std::pair top(impossible, impossible);
  for (std::size_t p = 0; p < workspace.panel_best.size(); ++p) {
    if (workspace.panel_best[p] <= top.second) continue;
    for (auto k = p * panel_width; k < (p + 1) * panel_width; ++k) {
      const double score = workspace.scores[k];
      if (score <= top.second) continue;
      top.second = score;
      best.second = static_cast<std::int32_t>(k);
      if (score > top.first) {
        std::swap(top.first, top.second);
        std::swap(best.first, best.second);
      }
    }
  }
  return best;
}

/// The shallowest and the deepest cell of each batch.
Cells span_of(const std::vector<float>& depths, const std::vector<std::int32_t>& batches) {
  std::map<std::int32_t, std::pair<float, float>> ranges;
  for (std::size_t i = 0; i < depths.size(); ++i) {
    auto& range = ranges.try_emplace(batches[i], depths[i], depths[i]).first->second;
    range = {std::min(range.first, depths[i]), std::max(range.second, depths[i])};
  }
  Cells span;
  for (const auto& [batch, range] : ranges) {
    span.depths.insert(span.depths.end(), {range.first, range.second});
    span.batches.insert(span.batches.end(), 2, batch);
  }
  return span;
}

Pass::Work prepare_e_step(const Arrays& tables, const Runner& runner) {
  const auto floats = [&](const char* name) { return tables.get<float>(name); };
  const auto& numbers = tables.get<double>("numbers");
  const auto model = std::make_shared<const Model>(Model{length(floats("dispersions")),
                                                         tables.get<double>("priors"),
                                                         floats("means"),
                                                         floats("dispersions"),
                                                         floats("depth_weights"),
                                                         floats("batch_factors"),
                                                         tables.get<std::int32_t>("genes"),
                                                         numbers[0],
                                                         numbers[1] != 0,
                                                         {}});
  const auto scorer = std::make_shared<const Scorer>(
      *model, Cells{floats("depths"), tables.get<std::int32_t>("batches")}, runner);
  return [model, scorer, with_misfits = numbers[2] != 0](const PassCells& cells) {
    require(model->num_genes == cells.source.num_genes(),
            "The model and the counts have different genes.");
    const auto& depths = cells.input<float>("depths");
    const auto& batches = cells.input<std::int32_t>("batches");
    std::vector<Scorer::Workspace> workspaces(cells.runner.num_threads());
    Assignment result(cells.size());
    cells.for_each([&](std::int64_t i, Row row, int thread) {
      const Scorer::Cell cell{depths[i], batches[i]};
      scorer->assign(row, cell, workspaces[thread], result, i);
      if (!with_misfits) return;
      result.misfits[i] = scorer->misfit(row, cell, result.labels[i], workspaces[thread]);
    });
    Arrays outputs;
    outputs.put("labels", std::move(result.labels));
    outputs.put("runners_up", std::move(result.runners_up));
    outputs.put("probabilities", std::move(result.probabilities));
    outputs.put("margins", std::move(result.margins));
    outputs.put("misfits", std::move(result.misfits));
    return outputs;
  };
}

}  // namespace

const Pass::Kind e_step_pass{"e_step", prepare_e_step};

Assignment best_clusters(const CountSource& counts, const Model& model, const CellList& wanted,
                         const Cells& cells, bool with_misfits, const Runner& runner) {
  Arrays inputs;
  Cells own = cells.subset(wanted);
  own.batches.resize(wanted.size(), -1);
  const Cells span = span_of(inputs.put("depths", std::move(own.depths)),
                             inputs.put("batches", std::move(own.batches)));
  Arrays tables{{"priors", model.priors},
                {"dispersions", model.dispersions},
                {"depth_weights", model.depth_weights},
                {"genes", model.genes},
                {"depths", span.depths},
                {"batches", span.batches}};
  tables.put("means", model.means);
  tables.put("batch_factors", model.batch_factors);
  tables.put<double>("numbers",
                     {model.typical_depth, model.rescale ? 1.0 : 0, with_misfits ? 1.0 : 0});
  GroupSums none;
  const Arrays found =
      counts.run({e_step_pass, std::move(tables)}, wanted, inputs, none, runner.nested());
  Assignment result(counts.num_cells());
  const auto spread = [&](const char* name, auto& all) {
    const auto& values = std::get<std::decay_t<decltype(all)>>(found.at(name));
    for (std::size_t i = 0; i < wanted.size(); ++i) all[wanted[i]] = values[i];
  };
  spread("labels", result.labels);
  spread("runners_up", result.runners_up);
  spread("probabilities", result.probabilities);
  spread("margins", result.margins);
  spread("misfits", result.misfits);
  return result;
}

Scorer::Scorer(const Model& model, const Cells& span, const Runner& runner)
    : model_(&model),
      kernels_(kernels::select<kernels::Mixture>(runner.instruction_set())),
      num_panels_((model.num_clusters() + panel_width - 1) / panel_width),
      log_priors_(static_cast<std::size_t>(num_panels_) * panel_width, impossible),
      slots_(model.num_genes, -1) {
  std::transform(model.priors.begin(), model.priors.end(), log_priors_.begin(), portable::log);
  if (std::count(model.depth_weights.begin(), model.depth_weights.end(), 0.0F) > 0) {
    for (std::int32_t g = 0; g < model.num_genes; ++g) {
      used_.push_back(model.depth_weights[g] > 0 ? g : -1);
    }
  }
  find_octaves(span);
  if (num_panels_ <= 2) {
    add_stage(model.genes, runner);
    return;
  }
  auto [genes, screened] = rank_for_screen(model);
  std::sort(genes.begin(), genes.begin() + screened);
  std::sort(genes.begin() + screened, genes.end());
  add_stage({genes.begin(), genes.begin() + screened}, runner);
  add_stage({genes.begin() + screened, genes.end()}, runner);
}

std::int32_t Scorer::batch_slot(Cell cell) const {
  return model_->batch_factors.empty() ? 0 : cell.batch + 1;
}

double Scorer::relative_depth(Cell cell) const {
  if (model_->rescale) return 1;
  return std::clamp<double>(cell.depth / model_->typical_depth, smallest_term, largest_depth);
}

void Scorer::find_octaves(const Cells& span) {
  const auto num_slots = model_->batch_factors.size() / model_->num_genes + 1;
  std::vector<double> lowest(num_slots, largest_depth);
  std::vector<double> highest(num_slots, 0);
  for (std::int64_t i = 0; i < length(span.depths); ++i) {
    const Cell cell{span.depths[i], span.batch(i)};
    const auto slot = static_cast<std::size_t>(batch_slot(cell));
    if (slot >= num_slots) throw std::invalid_argument("A cell's batch is not in the model.");
    lowest[slot] = std::min(lowest[slot], relative_depth(cell));
    highest[slot] = std::max(highest[slot], relative_depth(cell));
  }
  octaves_.resize(num_slots);
  for (std::size_t slot = 0; slot < num_slots; ++slot) {
    if (highest[slot] == 0) continue;
    const int first = std::ilogb(lowest[slot]);
    octaves_[slot] = {first - 1, std::ilogb(highest[slot]) - first + 4};
  }
}

void Scorer::add_stage(const std::vector<std::int32_t>& genes, const Runner& runner) {
  const Model& model = *model_;
  Stage stage;
  stage.first_slot = stages_.empty() ? 0 : stages_[0].num_genes;
  stage.num_genes = static_cast<std::int32_t>(genes.size());
  std::vector<float> r(genes.size());
  for (std::int32_t i = 0; i < stage.num_genes; ++i) {
    slots_[genes[i]] = stage.first_slot + i;
    r[i] = 1 / model.dispersions[genes[i]];
  }
  for (std::size_t slot = 0; slot < octaves_.size(); ++slot) {
    auto& factors =
        stage.factors.emplace_back(slot > 0 && octaves_[slot].count > 0 ? genes.size() : 0);
    for (std::size_t i = 0; i < factors.size(); ++i) {
      factors[i] = model.batch_factors[(slot - 1) * model.num_genes + genes[i]];
    }
    stage.zero_terms.emplace_back(octaves_[slot].count * log_priors_.size());
  }
  runner.resize(stage.panels, num_panels_ * genes.size());
  runner.for_each(num_panels_, [&](std::int64_t p, int) {
    PanelRow* panel = stage.panels.data() + p * stage.num_genes;
    for (std::size_t i = 0; i < genes.size(); ++i) {
      const auto scale = static_cast<float>(r[i] / model.typical_depth);
      for (int lane = 0; lane < panel_width; ++lane) {
        const auto k = std::min<std::int64_t>(p * panel_width + lane, model.num_clusters() - 1);
        panel[i][lane] = model.means[k * model.num_genes + genes[i]];
      }
      for (float& u : panel[i]) u = std::min(std::max(scale / u, smallest_term), largest_term);
    }
    for (std::size_t slot = 0; slot < octaves_.size(); ++slot) {
      runner.poll();
      for (std::int64_t i = 0; i < octaves_[slot].count; ++i) {
        const float depth = std::ldexp(1.0F, octaves_[slot].first + static_cast<int>(i));
        double* terms = &stage.zero_terms[slot][(i * num_panels_ + p) * panel_width];
        kernels_.zero_terms(panel_floats(stage.panels, p, stage.num_genes),
                            or_null(stage.factors[slot]), depth, r.data(), stage.num_genes, terms);
        for (int lane = 0; lane < panel_width; ++lane) terms[lane] /= depth;
      }
    }
  });
  stages_.push_back(std::move(stage));
}

void Scorer::score_stage(const Stage& stage, Row row, Cell cell, double cutoff,
                         Workspace& workspace) const {
  std::int32_t* indices = workspace.indices.data();
  float* values = workspace.values.data();
  const std::int64_t size =
      kernels_.select_entries(slots_.data(), stage.first_slot, stage.num_genes, row.genes,
                              row.values, row.size, indices, values);
  if (model_->rescale) {
    const auto scale = static_cast<float>(model_->typical_depth / cell.depth);
    for (std::int64_t i = 0; i < size; ++i) values[i] *= scale;
  }
  // Cubic interpolation in log depth, through the four nearest octaves.
  const std::int32_t slot = batch_slot(cell);
  const double depth = relative_depth(cell);
  const int octave = std::ilogb(depth);
  const double t = portable::log(depth) / portable::ln2 - octave;
  const double weights[] = {-t * (t - 1) * (t - 2) / 6, (t + 1) * (t - 1) * (t - 2) / 2,
                            -(t + 1) * t * (t - 2) / 2, (t + 1) * t * (t - 1) / 6};
  const std::int64_t first = octave - 1 - octaves_[slot].first;
  for (std::int64_t p = 0; p < num_panels_; ++p) {
    if (workspace.panel_best[p] < cutoff) {
      workspace.panel_best[p] = impossible;
      continue;
    }
    double* scores = &workspace.scores[p * panel_width];
    kernels_.count_terms(panel_floats(stage.panels, p, stage.num_genes),
                         or_null(stage.factors[slot]), static_cast<float>(depth), indices, values,
                         size, scores);
    for (int i = 0; i < 4; ++i) {
      const double* terms = &stage.zero_terms[slot][((first + i) * num_panels_ + p) * panel_width];
      for (int k = 0; k < panel_width; ++k) scores[k] -= depth * weights[i] * terms[k];
    }
    workspace.panel_best[p] = *std::max_element(scores, scores + panel_width);
  }
}

void Scorer::score(Row row, Cell cell, Workspace& workspace) const {
  if (static_cast<std::int64_t>(workspace.indices.size()) < row.size + panel_width) {
    workspace.indices.resize(row.size + panel_width);
    workspace.values.resize(row.size + panel_width);
  }
  auto& scores = workspace.scores;
  auto& panel_best = workspace.panel_best;
  scores = log_priors_;
  panel_best.assign(num_panels_, 0);
  score_stage(stages_[0], row, cell, impossible, workspace);
  if (stages_.size() > 1) {
    const auto [lowest, highest] = std::minmax_element(panel_best.begin(), panel_best.end());
    const double cutoff = *highest - screen_margin - screen_slack * (*highest - *lowest);
    score_stage(stages_[1], row, cell, std::min(cutoff, scores[two_best(workspace).second]),
                workspace);
  }
}

void Scorer::assign(Row row, Cell cell, Workspace& workspace, Assignment& result,
                    std::int64_t i) const {
  score(row, cell, workspace);
  const auto& scores = workspace.scores;
  const auto [best, second] = two_best(workspace);
  double total = 1;
  for (std::int32_t k = 0; k < model_->num_clusters(); ++k) {
    if (k != best && scores[k] > scores[best] - 20 &&
        workspace.panel_best[k / panel_width] > impossible) {
      total += portable::exp(scores[k] - scores[best]);
    }
  }
  result.labels[i] = best;
  result.runners_up[i] = second;
  result.probabilities[i] = static_cast<float>(1 / total);
  result.margins[i] =
      static_cast<float>(scores[best] - (second == unassigned ? impossible : scores[second]));
}

float Scorer::misfit(Row row, Cell cell, std::int32_t cluster, Workspace& workspace) const {
  const Model& model = *model_;
  if (!used_.empty()) {
    row.size = kernels_.select_entries(used_.data(), 0, static_cast<std::int32_t>(used_.size()),
                                       row.genes, row.values, row.size, workspace.indices.data(),
                                       workspace.values.data());
    row.genes = workspace.indices.data();
    row.values = workspace.values.data();
  }
  const std::int32_t slot = batch_slot(cell);
  const float* factors = slot > 0 ? &model.batch_factors[(slot - 1) * model.num_genes] : nullptr;
  const float excess = kernels_.excess_deviance(&model.means[cluster * model.num_genes], factors,
                                                model.dispersions.data(), cell.depth,
                                                misfit_allowance, row.genes, row.values, row.size);
  return excess / static_cast<float>(row.size + misfit_prior_genes);
}

}  // namespace neurocensus
