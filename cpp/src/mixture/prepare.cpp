#include "mixture/prepare.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "counts/row_source.hpp"
#include "mixture/moments.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t weight_sample_cells = 2000;

std::vector<float> as_weights(const std::vector<std::uint8_t>& mask, std::int64_t size,
                              const std::string& what) {
  if (!mask.empty() && static_cast<std::int64_t>(mask.size()) != size) {
    throw std::invalid_argument("The " + what + " mask must have one entry per " + what + ".");
  }
  std::vector<float> weights(size, 1);
  for (std::size_t i = 0; i < mask.size(); ++i) weights[i] = mask[i] != 0 ? 1 : 0;
  if (std::count(weights.begin(), weights.end(), 1.0F) == 0) {
    throw std::invalid_argument("There are no " + what + "s to analyse.");
  }
  return weights;
}

void weigh_genes(const Sample& sample, std::vector<float>& weights, const Runner& runner) {
  const RowSource source(sample);
  const Dataset data{&source, {source.depths(weights, runner.nested()), {}}, weights, 1, {}, {}};
  const CellList cells = data.used_cells();
  if (cells.size() < 2) return;
  const Moments all = measure(data, cells, {}, runner);
  const auto dispersions = marginal_dispersions(all);
  double total = 0;
  double weighted = 0;
  for (std::size_t g = 0; g < weights.size(); ++g) {
    weights[g] /= static_cast<float>(1 + dispersions[g] * (all.counts[g] / all.size.cells));
    total += all.counts[g];
    weighted += static_cast<double>(weights[g]) * all.counts[g];
  }
  for (float& weight : weights) weight *= static_cast<float>(total / weighted);
}

}  // namespace

Dataset prepare(const CountSource& counts, const Design& design, std::uint64_t seed,
                const Runner& runner) {
  const auto wanted = as_weights(design.cell_mask, counts.num_cells(), "cell");
  Dataset data{&counts, {wanted, {}}, as_weights(design.gene_mask, counts.num_genes(), "gene"),
               1,       {},           {}};
  const std::int32_t num_batches =
      design.batches.empty() ? 0 : count_groups(design.batches, counts.num_cells(), "batch");
  runner.report("Checking counts", 0, 0);
  weigh_genes(counts.fetch(draw(data.used_cells(), weight_sample_cells, seed, 0), runner.nested()),
              data.depth_weights, runner);
  data.cells.depths = counts.depths(data.depth_weights, runner.nested());
  for (std::size_t cell = 0; cell < wanted.size(); ++cell) data.cells.depths[cell] *= wanted[cell];

  const CellList cells = data.used_cells();
  if (cells.empty()) throw std::invalid_argument("Every cell is empty: there are no counts.");
  auto depths = data.cells_of(cells).depths;
  const auto median = depths.begin() + static_cast<std::ptrdiff_t>(depths.size() / 2);
  std::nth_element(depths.begin(), median, depths.end());
  data.typical_depth = *median;
  if (num_batches > 1) {
    data.cells.batches = design.batches;
    data.batch_shares.resize(num_batches);
    for (const std::int64_t cell : cells) {
      if (design.batches[cell] < 0) throw std::invalid_argument("Every cell needs a batch.");
      data.batch_shares[design.batches[cell]] += 1 / static_cast<double>(cells.size());
    }
  }
  return data;
}

}  // namespace neurocensus
