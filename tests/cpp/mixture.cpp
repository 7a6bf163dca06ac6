#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <set>
#include <stdexcept>
#include <utility>
#include <vector>

#include "neurocensus/cluster.hpp"
#include "neurocensus/reference.hpp"
#include "runtime/random.hpp"

namespace {

using namespace neurocensus;  // NOLINT(google-build-using-namespace)

/// Types that are each high in their own genes, in two batches. The last cell is empty.
struct Planted {
  std::int64_t num_genes;
  std::vector<std::int32_t> counts;
  std::vector<std::int32_t> types;
  std::vector<std::int32_t> batches;

  explicit Planted(std::int32_t num_types = 3, std::int32_t num_cells = 151,
                   std::int64_t genes = 53)
      : num_genes(genes) {
    Random random(0, 0);
    for (std::int32_t cell = 0; cell < num_cells; ++cell) {
      const bool is_empty = cell == num_cells - 1;
      types.push_back(is_empty ? unassigned : cell % num_types);
      batches.push_back(cell < num_cells / 2 ? 0 : 1);
      for (std::int32_t gene = 0; gene < num_genes; ++gene) {
        const bool is_high = gene % num_types == cell % num_types;
        const auto count = is_high ? 20 + random.below(20) : random.below(3);
        counts.push_back(is_empty ? 0 : static_cast<std::int32_t>(count));
      }
    }
  }

  [[nodiscard]] auto source() const {
    const auto num_cells = static_cast<std::int64_t>(types.size());
    return memory_source({num_cells, num_genes, Layout::dense_by_cell, counts, {}, {}});
  }

  /// Whether the labels are the types under other numbers.
  [[nodiscard]] bool matches(const std::vector<std::int32_t>& labels) const {
    std::set<std::pair<std::int32_t, std::int32_t>> pairs;
    for (std::size_t cell = 0; cell < types.size(); ++cell)
      pairs.emplace(types[cell], labels[cell]);
    return pairs.size() == std::set(types.begin(), types.end()).size() &&
           pairs.size() == std::set(labels.begin(), labels.end()).size() &&
           labels.back() == unassigned;
  }
};

ClusterOptions options_for(Preset preset) {
  ClusterOptions options;
  options.preset = preset;
  options.rounds = 4;
  return options;
}

/// Clusters the counts and labels them anew, and checks what holds of any result.
Clustering run_whole(const Planted& planted, const Design& design = {},
                     const ClusterOptions& options = {}) {
  const auto counts = planted.source();
  const Clustering found = cluster(*counts, design, options);
  found.model.validate();
  const std::int32_t count = found.model.num_clusters();
  CHECK(found.types.size() == static_cast<std::size_t>(count));
  CHECK(found.classes.size() == found.types.size());
  CHECK(std::isfinite(found.score));
  const auto is_probability = [](float value) { return value >= 0 && value <= 1; };
  for (const auto* values : {&found.cells.probabilities, &found.quality.doublet_scores})
    CHECK(std::all_of(values->begin(), values->end(), is_probability));
  std::set labels(found.cells.labels.begin(), found.cells.labels.end());
  labels.erase(unassigned);
  CHECK(labels.size() == found.types.size());
  CHECK(*labels.rbegin() == count - 1);

  const Mapping mapped = map_cells(*counts, found.model, {found.classes, found.types},
                                   design.batches, {true, options.mitochondrial, design.gene_mask});
  CHECK(std::all_of(mapped.probabilities.begin(), mapped.probabilities.end(), is_probability));
  CHECK(mapped.quality.flags.back() == Flag::empty);
  return found;
}

}  // namespace

TEST_CASE("both presets find planted types, alike on any threads and instructions") {
  const Planted planted;
  const auto counts = planted.source();
  for (const Preset preset : {Preset::standard, Preset::paper}) {
    const Clustering first = cluster(*counts, {}, options_for(preset), {1, {}, {}, {}});
    CHECK(planted.matches(first.cells.labels));
    CHECK(first.types == std::vector<std::int32_t>{0, 1, 2});
    for (const InstructionSet set : supported_instruction_sets()) {
      const Clustering again = cluster(*counts, {}, options_for(preset), {3, set, {}, {}});
      CHECK(again.cells.labels == first.cells.labels);
      CHECK(again.cells.margins == first.cells.margins);
      CHECK(again.score == first.score);
    }
  }
}

TEST_CASE("a model of many clusters, batches and masked genes labels a panel") {
  const Planted planted(35, 421, 211);
  Design design{std::vector<std::uint8_t>(planted.num_genes, 1), {}, planted.batches};
  design.gene_mask[7] = 0;
  ClusterOptions options;
  options.initial_labels = planted.types;
  options.rounds = 1;
  const Clustering found = cluster(*planted.source(), design, options);
  REQUIRE(planted.matches(found.cells.labels));

  std::vector<std::int32_t> places(planted.num_genes, -1);
  for (std::int32_t gene = 0; gene < 140; ++gene) places[gene] = gene;
  const Assignment cells =
      assign(*planted.source(), found.model.for_genes(places), planted.batches);
  CHECK(cells.labels == found.cells.labels);
  CHECK_THROWS_AS((void)assign(*Planted().source(), found.model), std::invalid_argument);
}

TEST_CASE("separation tells planted types from halves of one") {
  const Planted planted;
  auto labels = planted.types;
  for (std::size_t cell = 0; cell < 150; cell += 6) labels[cell] = 4;  // Number 3 has no cells.
  const auto pairs = separation(*planted.source(), labels, {{}, {}, planted.batches});
  REQUIRE(pairs.size() == 6);
  for (const Separation& pair : pairs)
    CHECK(pair.discrete == (pair.first != 0 || pair.second != 4));
}

TEST_CASE("a run resumes from each checkpoint, but not with other options") {
  const Planted planted;
  const auto counts = planted.source();
  for (const Preset preset : {Preset::standard, Preset::paper}) {
    std::vector<Checkpoint> saved;
    ClusterOptions options = options_for(preset);
    options.save = [&](const Checkpoint& state) { saved.push_back(state); };
    const Clustering whole = cluster(*counts, {}, options);
    REQUIRE(!saved.empty());
    options.save = {};
    for (const Checkpoint& state : saved) {
      options.resume = state;
      CHECK(cluster(*counts, {}, options).cells.margins == whole.cells.margins);
    }
    options.resume->integers["labels"].pop_back();
    CHECK_THROWS_AS((void)cluster(*counts, {}, options), std::invalid_argument);
    options.resume = saved[0];
    ++options.seed;
    CHECK_THROWS_AS((void)cluster(*counts, {}, options), std::invalid_argument);
  }
}

TEST_CASE("a run can be cancelled, also from any report of progress") {
  const Planted planted;
  const auto counts = planted.source();
  for (const Preset preset : {Preset::standard, Preset::paper}) {
    const auto run = [&](const Execution& execution) {
      (void)cluster(*counts, {}, options_for(preset), execution);
    };
    CHECK_THROWS_AS(run({2, {}, {}, [] { return true; }}), Cancelled);
    int reports = 0;
    run({1, {}, [&](const Progress&) { ++reports; }, {}});
    for (int last = 0; last < reports; ++last) {
      const auto stop = [left = last](const Progress&) mutable {
        if (left-- == 0) throw Cancelled();
      };
      CHECK_THROWS_AS(run({1, {}, stop, {}}), Cancelled);
    }
  }
}

TEST_CASE("one cell is one cluster, and none is refused") {
  for (const Preset preset : {Preset::standard, Preset::paper}) {
    const Clustering found = cluster(*Planted(1, 2, 1).source(), {}, options_for(preset));
    CHECK(found.cells.labels == std::vector<std::int32_t>{0, unassigned});
    CHECK_THROWS_AS((void)cluster(*Planted(1, 1).source(), {}, options_for(preset)),
                    std::invalid_argument);
  }
}

TEST_CASE("few cells, few genes and identical cells are clustered and assigned") {
  for (const std::int32_t num_cells : {2, 3, 4, 11, 41, 151}) {
    for (const std::int64_t num_genes : {1, 2, 53}) {
      CAPTURE(num_cells);
      CAPTURE(num_genes);
      Planted planted(static_cast<std::int32_t>(std::min<std::int64_t>(num_genes, 2)), num_cells,
                      num_genes);
      ClusterOptions options;
      options.min_cells = 1;
      run_whole(planted, {}, options);
      run_whole(planted, {{}, {}, planted.batches});
      for (std::int64_t i = num_genes; i < (num_cells - 1) * num_genes; ++i)
        planted.counts[i] = planted.counts[i % num_genes];
      CHECK(run_whole(planted, {}, options).model.num_clusters() == 1);
    }
  }
}

TEST_CASE("batches of one cell or none, and masks that leave little") {
  const Planted planted;
  Design design{{}, {}, std::vector<std::int32_t>(151)};
  design.batches[7] = 2;
  design.batches[150] = 3;
  CHECK(planted.matches(run_whole(planted, design).cells.labels));
  for (std::int32_t cell = 0; cell < 151; ++cell) design.batches[cell] = cell;
  run_whole(planted, design);
  for (const int kept : {1, 2, 40}) {
    CAPTURE(kept);
    Design masked{std::vector<std::uint8_t>(53), std::vector<std::uint8_t>(151), planted.batches};
    std::fill_n(masked.gene_mask.begin(), kept, 1);
    std::fill_n(masked.cell_mask.begin(), kept, 1);
    const auto labels = run_whole(planted, masked).cells.labels;
    CHECK(std::count(labels.begin() + kept, labels.end(), unassigned) == 151 - kept);
  }
}

TEST_CASE("a file of little but doublets, damaged cells or empty droplets") {
  constexpr std::int64_t genes = 53;
  ClusterOptions options;
  options.mitochondrial.assign(genes, 1);
  CHECK(Planted().matches(run_whole(Planted(), {}, options).cells.labels));
  std::fill(options.mitochondrial.begin() + 3, options.mitochondrial.end(), 0);
  for (const std::int64_t sound : {0, 1, 12, 90}) {
    CAPTURE(sound);
    const Planted whole(3, 401);
    Planted doublets = whole;
    Planted damaged = whole;
    Planted droplets = whole;
    Random random(0, 0);
    for (std::int64_t i = sound * genes; i < 400 * genes; ++i) {
      doublets.counts[i] += whole.counts[(i + genes) % (400 * genes)];
      if (i % genes >= 3) damaged.counts[i] /= 12;
      droplets.counts[i] = random.below(10) == 0 ? 1 : 0;
    }
    run_whole(doublets, {}, options);
    run_whole(damaged, {}, options);
    const auto flags = run_whole(droplets, {}, options).quality.flags;
    if (sound >= 12)
      CHECK(std::count(flags.begin(), flags.end(), Flag::empty) > 0.95 * (400 - sound));
  }
}
