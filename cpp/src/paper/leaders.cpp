#include "paper/leaders.hpp"

#include <algorithm>
#include <functional>
#include <limits>

#include "kernels/dispatch.hpp"

namespace neurocensus::paper {
namespace {

using Block = kernels::Paper::Leaders;
static_assert(kernels::Paper::block_cells == panel_width);
constexpr float no_score = -std::numeric_limits<float>::infinity();

void clear(Block& block) {
  for (int rank = 0; rank < 2; ++rank) {
    std::fill_n(block.labels[rank], panel_width, unassigned);
    std::fill_n(block.scores[rank], panel_width, no_score);
  }
  std::fill_n(block.bounds, panel_width, no_score);
}

/// Gives each leader the number `numbers[label + 1]`, and removes it if that is `unassigned`.
void relabel(Block& block, const std::vector<std::int32_t>& numbers) {
  for (int cell = 0; cell < panel_width; ++cell) {
    const std::int32_t first = numbers[block.labels[0][cell] + 1];
    const std::int32_t second = numbers[block.labels[1][cell] + 1];
    const float second_score = second < 0 ? no_score : block.scores[1][cell];
    block.labels[0][cell] = first < 0 ? second : first;
    block.scores[0][cell] = first < 0 ? second_score : block.scores[0][cell];
    block.labels[1][cell] = first < 0 ? unassigned : second;
    block.scores[1][cell] = first < 0 ? no_score : second_score;
  }
}

}  // namespace

Leaders::Leaders(const Scaled& counts, const Columns& columns, std::int32_t num_selected,
                 const Runner& runner)
    : counts_(&counts),
      columns_(&columns),
      runner_(&runner),
      kernels_(kernels::select<kernels::Paper>(runner.instruction_set())),
      blocks_((counts.num_cells() + block_cells - 1) / block_cells),
      slot_genes_(num_selected, -1) {
  runner.resize(dense_, blocks_.size() * num_selected);
  std::for_each(blocks_.begin(), blocks_.end(), clear);
}

void Leaders::use_genes(const std::vector<std::int32_t>& genes) {
  std::for_each(blocks_.begin(), blocks_.end(), clear);
  slots_.assign(genes.size(), -1);
  std::vector<std::int32_t> free_slots;
  for (std::int32_t slot = 0; slot < static_cast<std::int32_t>(genes.size()); ++slot) {
    const auto at = std::lower_bound(genes.begin(), genes.end(), slot_genes_[slot]);
    if (at != genes.end() && *at == slot_genes_[slot]) {
      slots_[at - genes.begin()] = slot;
    } else {
      free_slots.push_back(slot);
    }
  }
  auto next = free_slots.begin();
  for (std::size_t i = 0; i < genes.size(); ++i) {
    if (slots_[i] >= 0) continue;
    slots_[i] = *next++;
    slot_genes_[slots_[i]] = genes[i];
  }
  runner_->for_each(static_cast<std::int64_t>(free_slots.size()), [&](std::int64_t i, int) {
    const std::int32_t slot = free_slots[i];
    for (std::size_t b = 0; b < blocks_.size(); ++b) dense_[b * genes.size() + slot] = {};
    for (const auto [value, place] : columns_->gene(slot_genes_[slot])) {
      const std::int32_t cell = columns_->cell_at(place);
      dense_[cell / block_cells * genes.size() + slot][cell % block_cells] = value;
    }
  });
}

void Leaders::renumber(const std::vector<std::int32_t>& numbers) {
  std::vector<std::int32_t> shifted{unassigned};
  shifted.insert(shifted.end(), numbers.begin(), numbers.end());
  for (Block& block : blocks_) relabel(block, shifted);
}

Changes Leaders::changes_to(const std::vector<std::int32_t>& labels) const {
  Changes changes;
  for (std::int32_t first = 0; first < counts_->num_cells(); first += block_cells) {
    const std::int32_t* best = blocks_[first / block_cells].labels[0];
    const std::int32_t size = std::min(block_cells, counts_->num_cells() - first);
    if (std::equal(best, best + size, &labels[first])) continue;
    for (std::int32_t i = 0; i < size; ++i) {
      if (best[i] != labels[first + i]) changes.emplace_back(first + i, best[i]);
    }
  }
  return changes;
}

void Leaders::update(const std::vector<Terms>& all, const std::vector<Terms>& changed, int ranks) {
  std::vector<std::int32_t> kept{unassigned};
  for (const Terms& terms : all) kept.push_back(terms.label);
  for (const Terms& terms : changed) kept[terms.label + 1] = unassigned;
  const auto num_genes = static_cast<std::int64_t>(slots_.size());
  runner_->for_ranges(
      static_cast<std::int64_t>(blocks_.size()), 16, [&](auto begin, auto end, int) {
        for (auto b = begin; b < end; ++b) {
          Block& block = blocks_[b];
          const auto score = [&](const std::vector<Terms>& clusters) {
            kernels_.score_block(dense_[b * num_genes].data(), slots_.data(), num_genes,
                                 clusters.data(), static_cast<std::int64_t>(clusters.size()),
                                 &block);
          };
          if (changed.size() < all.size()) {
            if (!changed.empty()) relabel(block, kept);
            score(changed);
            const float* last = block.scores[ranks - 1];
            if (std::equal(last, last + block_cells, block.bounds, std::greater<>())) continue;
          }
          clear(block);
          score(all);
        }
      });
}

}  // namespace neurocensus::paper
