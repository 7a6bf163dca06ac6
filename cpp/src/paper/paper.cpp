#include "paper/paper.hpp"

#include <algorithm>
#include <limits>
#include <string>

#include "model/e_step.hpp"
#include "model/ward.hpp"
#include "paper/bisect.hpp"
#include "runtime/checkpoint.hpp"
#include "runtime/math.hpp"

namespace neurocensus::paper {
namespace {

/// The same for the same partition, however its clusters are numbered. It fits in a double.
double signature(std::vector<std::int32_t> labels) {
  std::map<std::int32_t, std::int32_t> numbers;
  for (std::int32_t& label : labels) label = numbers.emplace(label, numbers.size()).first->second;
  return static_cast<double>(hash_of(labels) >> 11U);
}

Model model_of(const Mixture& mixture, const Scaled& counts, const Dataset& data) {
  using kernels::Paper;
  Model model;
  model.num_genes = data.num_genes();
  model.dispersions.assign(model.num_genes, 1 / Paper::r);
  for (const float weight : data.depth_weights) model.depth_weights.push_back(weight > 0 ? 1 : 0);
  model.typical_depth = counts.mean_total;
  model.rescale = true;
  for (const std::int32_t g : mixture.selected()) model.genes.push_back(counts.genes[g]);
  std::sort(model.genes.begin(), model.genes.end());
  for (const auto& cluster : mixture.clusters()) {
    const auto mean = [&](double sum) {
      return static_cast<float>((sum + Paper::prior_counts) / (cluster.cells + Paper::prior_cells) /
                                counts.mean_total);
    };
    model.priors.push_back(cluster.cells / counts.num_cells());
    const auto row = model.means.insert(model.means.end(), model.num_genes, mean(0));
    for (std::int32_t g = 0; g < counts.num_genes(); ++g) {
      row[counts.genes[g]] = mean(cluster.sums[g]);
    }
  }
  return model;
}

Clustering search(const Dataset& data, const ClusterOptions& options, const Runner& runner) {
  const Scaled counts(data, options.max_memory, runner);
  Columns columns(counts, runner);
  Mixture mixture(counts, columns, options.num_genes, runner);
  Bisector bisector(counts, columns, options.num_genes, runner);
  Clustering result;
  std::vector<std::int32_t> best_labels;
  std::vector<double> history;  // The partition at the start, and after each round.
  if (options.resume) {
    const auto labels = [&](const char* name) {
      const auto& saved = saved_array(options.resume->integers, name, counts.num_cells());
      if (count_groups(saved, counts.num_cells(), "saved label") > counts.num_cells() ||
          std::count(saved.begin(), saved.end(), unassigned) > 0) {
        damaged_checkpoint();
      }
      return saved;
    };
    mixture.set_labels(labels("labels"));
    best_labels = labels("best_labels");
    result.score = saved_array(options.resume->reals, "best_score", 1)[0];
    history = saved_array(options.resume->reals, "history", any_size);
    if (history.empty()) damaged_checkpoint();
  } else {
    std::vector<std::int32_t> labels;
    for (const std::int64_t cell : counts.cells) {
      labels.push_back(options.initial_labels.empty() ? 0 : options.initial_labels[cell]);
    }
    if (*std::max_element(labels.begin(), labels.end()) >= 0) mixture.set_labels(labels);
    mixture.converge();
    best_labels = mixture.labels();
    result.score = mixture.score();
    history.push_back(signature(best_labels));
  }
  while (true) {
    result.rounds = static_cast<std::int32_t>(history.size()) - 1;
    result.converged = std::count(history.begin(), history.end(), history.back()) > 1;
    if (result.converged || result.rounds >= options.rounds) break;
    runner.report("Splitting and pruning", result.rounds, options.rounds);
    mixture.update_gains();
    mixture.set_labels(bisector.split_all(mixture));
    mixture.converge();
    mixture.prune();
    if (mixture.score() > result.score) {
      result.score = mixture.score();
      best_labels = mixture.labels();
    }
    history.push_back(signature(mixture.labels()));
    if (options.save) {
      options.save({0,
                    {{"labels", mixture.labels()}, {"best_labels", best_labels}},
                    {{"best_score", {result.score}}, {"history", history}}});
    }
  }
  mixture.set_labels(best_labels);
  mixture.select_genes();
  mixture.update_gains();
  result.model = model_of(mixture, counts, data);
  result.cells = Assignment(data.num_cells());
  for (std::int32_t cell = 0; cell < counts.num_cells(); ++cell) {
    result.cells.labels[counts.cells[cell]] = mixture.labels()[cell];
  }
  result.gene_gains.resize(data.num_genes());
  for (std::int32_t g = 0; g < counts.num_genes(); ++g) {
    result.gene_gains[counts.genes[g]] = mixture.gains()[g];
  }
  return result;
}

}  // namespace

Clustering cluster(const Dataset& data, const ClusterOptions& options, const Runner& runner) {
  Clustering result = search(data, options, runner);
  std::vector<std::int32_t> numbers;
  result.tree = put_in_order(result.model, numbers, runner);
  const Cells totals{data.counts->depths(result.model.depth_weights, runner.nested()), {}};
  Assignment cells = best_clusters(*data.counts, result.model, data.used, totals, true, runner);
  // EM may have stopped at its limit, with a few cells outside their best cluster.
  for (const std::int64_t cell : data.used) {
    const std::int32_t label = numbers[result.cells.labels[cell]];
    if (cells.labels[cell] == label) continue;
    cells.runners_up[cell] = std::exchange(cells.labels[cell], label);
    cells.probabilities[cell] *= static_cast<float>(portable::exp(-cells.margins[cell]));
    cells.margins[cell] = 0;
  }
  result.cells = std::move(cells);
  return result;
}

}  // namespace neurocensus::paper
