#include "neurocensus/markers.hpp"

#include <algorithm>
#include <cctype>
#include <limits>

#include "counts/scaled.hpp"
#include "markers/score.hpp"
#include "runtime/math.hpp"

namespace neurocensus {

extern const Pass::Kind markers_pass;

namespace {

/// For each gene: cells, x, the whole and the fractional part of x^2, y and y^2. In one sum, x^2
/// could not be both exact and fine.
constexpr std::int64_t num_terms = 6;

void add_cell(Row row, double depth, float* logs, double* sums) {
  transform_row(row, depth, [](double x) { return portable::log(1 + x); }, logs);
  const double scale = 1 / depth;
  for (std::int64_t i = 0; i < row.size; ++i) {
    const double x = row.values[i] * scale;
    const double y = logs[i];
    const double whole = rounded<0>(x * x);
    const double terms[] = {
        1, rounded<16>(x), whole, rounded<24>(x * x - whole), rounded<24>(y), rounded<20>(y * y)};
    for (std::int64_t t = 0; t < num_terms; ++t) sums[num_terms * row.genes[i] + t] += terms[t];
  }
}

void add_moments(GroupMoments& moments, const ScaledCells& cells, const Runner& runner) {
  require(length(cells.genes) == moments.num_genes, "The counts must have the stated genes.");
  const Grouping grouping(cells.groups, length(moments.cells));
  const GroupSums sums = cells.sums(markers_pass, {}, runner);
  runner.for_each(length(sums), [&](std::int64_t k, int) {
    moments.cells[k] += static_cast<double>(grouping.size(k));
    for (std::int64_t g = 0; g < length(sums[k]) / num_terms; ++g) {
      const double* terms = &sums[k][num_terms * g];
      const std::int64_t entry = k * moments.num_genes + g;
      moments.detected[entry] += terms[0];
      moments.sums[entry] += terms[1];
      moments.squares[entry] += terms[2] + terms[3];
      moments.log_sums[entry] += terms[4];
      moments.log_squares[entry] += terms[5];
    }
  });
}

Pass::Work prepare_moments(const Arrays& tables, const Runner& /*runner*/) {
  return for_terms(tables, num_terms, add_cell);
}

}  // namespace

const Pass::Kind markers_pass{"markers", prepare_moments};

GroupMoments::GroupMoments(std::int64_t group_count, std::int64_t gene_count)
    : num_genes(gene_count) {
  for (auto* table : {&detected, &sums, &squares, &log_sums, &log_squares}) {
    table->resize(table_size(group_count, gene_count));
  }
  cells.resize(group_count);
}

void GroupMoments::add(const CellBlock& block, const Execution& execution) {
  const MemorySource source(block.counts);
  add_moments(*this, scaled_cells(source, block), Runner(execution));
}

GroupMoments group_moments(const CountSource& counts, const std::vector<std::int32_t>& labels,
                           const Design& design, const MomentOptions& options,
                           const Execution& execution) {
  const std::int32_t num_groups = count_groups(labels, counts.num_cells(), "label");
  const Runner runner(execution);
  runner.report("Measuring markers", 0, 0);
  ScaledCells cells =
      scaled_cells(counts, with_groups_only(design, labels), labels, runner, options.depth_weights);
  if (!options.genes.empty()) cells.genes = options.genes;
  GroupMoments moments(num_groups, length(cells.genes));
  add_moments(moments, cells, runner);
  return moments;
}

MarkerEffects marker_effects(const GroupMoments& moments, const Execution& execution,
                             const std::vector<std::string>& gene_names) {
  require(gene_names.empty() || length(gene_names) == moments.num_genes,
          "There must be one name for each gene.");
  const std::vector<float> missing(moments.sums.size(), std::numeric_limits<float>::quiet_NaN());
  MarkerEffects effects{missing, missing, missing};
  std::vector<std::int64_t> groups;
  for (std::int64_t k = 0; k < length(moments.cells); ++k) {
    if (moments.cells[k] > 0) groups.push_back(k);
  }
  if (groups.size() < 2) return effects;
  const double all_cells = std::accumulate(moments.cells.begin(), moments.cells.end(), 0.0);
  const auto level = [&](std::int64_t k, std::int64_t entry) {
    const double size = moments.cells[k];
    const double mean = moments.log_sums[entry] / size;
    const double squares = std::max(0.0, moments.log_squares[entry] - size * mean * mean);
    return LogLevel{mean, squares / std::max(size - 1, 1.0)};
  };

  Runner(execution).for_ranges(moments.num_genes, 256, [&](auto begin, auto end, int) {
    std::vector<Rivals> rivals(end - begin);
    std::vector<double> totals(end - begin);
    std::vector<bool> barred(end - begin);
    for (auto g = begin; g < end; ++g) {
      barred[g - begin] = !gene_names.empty() && is_housekeeping(gene_names[g]);
    }
    for (const std::int64_t k : groups) {
      for (auto g = begin; g < end; ++g) {
        rivals[g - begin].add(level(k, k * moments.num_genes + g));
        totals[g - begin] += moments.sums[k * moments.num_genes + g];
      }
    }
    for (const std::int64_t k : groups) {
      for (auto g = begin; g < end; ++g) {
        const std::int64_t entry = k * moments.num_genes + g;
        const Effect effect = rivals[g - begin].effect(level(k, entry), length(groups));
        const double own = moments.sums[entry];
        const double rest = (totals[g - begin] - own) / (all_cells - moments.cells[k]);
        const double score = marker_score(effect, own / moments.cells[k], rest);
        effects.mean[entry] = static_cast<float>(effect.mean);
        effects.least[entry] = static_cast<float>(effect.least);
        effects.score[entry] = static_cast<float>(barred[g - begin] ? std::min(score, 0.0) : score);
      }
    }
  });
  return effects;
}

bool is_housekeeping(const std::string& gene_name) {
  std::string name = gene_name;
  for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  const auto starts = [&](const char* prefix) { return name.rfind(prefix, 0) == 0; };
  if (starts("MT-") || starts("MT:") || starts("MT.") || name == "MALAT1") return true;
  if (name == "RPSA" || starts("RPLP")) return true;
  if ((!starts("RPL") && !starts("RPS")) || starts("RPS6K")) return false;  // Those are kinases.
  const char next = name[starts("RPL-") || starts("RPS-") ? 4 : 3];
  return next >= '0' && next <= '9';
}

}  // namespace neurocensus
