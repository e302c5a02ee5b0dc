//===- Tuner.cpp - Timing the compiler's close calls ----------------------===//
//
// A hill climb. The *incumbent* is the model as the entries have it so far, and
// a *change* is another choice for one key. Changes that touch different
// kernels share a *trial*, since kernels are timed one by one, where they run.
// The promising ones are then built together and timed afresh: among many that
// are no better, some always look so once.
//
// Decisions go first, because they change the kernels that tilings are for.
// Chains depend on both and go last, one change at a time: only whole runs show
// what a launch costs.
//
//===----------------------------------------------------------------------===//

#include "Workbench.h"

#include "llvm/Support/FormatVariadic.h"

using namespace vtc::runtime;
using llvm::ArrayRef;

namespace vtc::tuning {

/// A decision is close if the estimates for the kernels that it changes are
/// within this factor.
static constexpr double kCloseFactor = 2;

namespace {

enum class Kind : uint8_t { Decision, Tiling, Chains };

struct Change {
  Kind kind;
  Site site;
  std::string choice;
  /// The kernels that it adds, removes or alters; for a decision, empty until
  /// it has been planned.
  Keys kernels;
  /// In one run.
  double savingSeconds = 0;
};
using Changes = std::vector<Change>;

class Tuner {
public:
  Tuner(Task task, Listener &listener)
      : deadline(task.deadline), isSimulated(task.isSimulated),
        entries(task.entries), workbench(std::move(task)), listener(listener) {}

  Result<Outcome> run();

private:
  Status start();
  void dropStaleTilings();
  Status climb(Kind kind, Clock::time_point until);
  Changes listChanges(Kind kind) const;
  bool isClose(Change &decision);
  Changes takeTrial(Changes &queue);
  Status screen(ArrayRef<Change> trial, Changes &promising);
  Status confirm(Changes changes);
  void pinUpheld(ArrayRef<Change> changes);
  void forgetChains();
  Status chooseChains();

  Entries getEntriesWith(ArrayRef<Change> changes) const;
  Result<Variant> build(ArrayRef<Change> changes);
  bool isExplainedBy(const Outline &outline, ArrayRef<Change> changes) const;
  void setChoice(const Change &change);
  void adopt(const Change &change);
  void refuse(const Change &change, const Status &cause);
  void markAsTried(const Change &change);
  Entry &edit(const Site &site);
  Status save();
  bool hasTimeFor(int trials) const {
    return Clock::now() + trials * trialTime < deadline;
  }

  Clock::time_point deadline;
  bool isSimulated;
  Entries entries;
  Keys unsaved;
  Workbench workbench;
  Listener &listener;
  std::optional<Variant> incumbent;
  /// The incumbent's own decisions that have beaten an alternative, which is
  /// their site's `taken`.
  Changes upheld;
  /// How long the latest of each took.
  Clock::duration buildTime{}, trialTime{};
  Outcome outcome;
};

} // namespace

static bool overlap(const Keys &lhs, const Keys &rhs) {
  return llvm::any_of(lhs, [&](auto &key) { return rhs.contains(key); });
}

/// Whether all the sites of `change` took its choice.
static bool isTaken(const Outline &outline, const Change &change) {
  std::vector<const Site *> sites = outline.findSites(change.site.key);
  return !sites.empty() && llvm::all_of(sites, [&](const Site *site) {
    return site->taken == change.choice;
  });
}

//===----------------------------------------------------------------------===//
// Entries
//===----------------------------------------------------------------------===//

Entry &Tuner::edit(const Site &site) {
  unsaved.insert(site.key);
  Entry &entry = entries[site.key];
  entry.about = site.about;
  return entry;
}

void Tuner::markAsTried(const Change &change) {
  edit(change.site).tried.insert(change.choice);
}

void Tuner::setChoice(const Change &change) {
  Entry &entry = edit(change.site);
  double places =
      static_cast<double>(incumbent->findSites(change.site.key).size());
  // A tiling's saving stays that over the schedule's own choice.
  if (change.kind == Kind::Decision || entry.choice.empty() ||
      entry.choice != change.site.taken) {
    entry.against = change.site.taken;
    entry.savingNs = 0;
  }
  entry.savingNs += std::llround(change.savingSeconds * 1e9 / places);
  entry.choice = change.choice;
  entry.tried.insert(change.choice);
  if (!change.site.taken.empty())
    entry.tried.insert(change.site.taken);
}

void Tuner::adopt(const Change &change) {
  setChoice(change);
  ++outcome.adopted;
  outcome.savingSeconds += change.savingSeconds;
  listener.inform(llvm::formatv("{0}: '{1}' saves {2:F2} us", change.site.about,
                                change.choice, change.savingSeconds * 1e6));
}

void Tuner::refuse(const Change &change, const Status &cause) {
  ++outcome.refused;
  listener.warn(concat("refused '", change.choice, "' for '", change.site.about,
                       "': ", cause.getMessage()));
}

Entries Tuner::getEntriesWith(ArrayRef<Change> changes) const {
  Entries changed = entries;
  for (const Change &change : changes)
    changed[change.site.key].choice = change.choice;
  return changed;
}

Status Tuner::save() {
  Entries changed;
  for (const std::string &key : std::exchange(unsaved, {}))
    changed[key] = entries[key];
  return listener.save(changed);
}

//===----------------------------------------------------------------------===//
// Trials
//===----------------------------------------------------------------------===//

Changes Tuner::listChanges(Kind kind) const {
  const Survey &survey = incumbent->survey;
  Changes changes;
  Keys seen;
  for (const Site &site : kind == Kind::Decision ? survey.decisions
                          : kind == Kind::Tiling ? survey.kernels
                                                 : survey.chains) {
    if (!seen.insert(site.key).second)
      continue;
    auto entry = entries.find(site.key);
    for (const std::string &choice : site.alternatives)
      if (entry == entries.end() || !entry->second.tried.contains(choice))
        changes.push_back({kind, site, choice,
                           kind == Kind::Tiling ? Keys{site.key} : Keys()});
  }
  return changes;
}

/// Plans `decision`, and fills in its kernels.
bool Tuner::isClose(Change &decision) {
  Result<Outline> outline = workbench.plan(getEntriesWith(decision));
  if (!outline.isOk() || !isTaken(*outline, decision))
    return false;
  decision.kernels = outline->findChangedKernels(*incumbent);
  return !decision.kernels.empty() &&
         outline->sum(outline->estimatedUs, decision.kernels) <=
             kCloseFactor *
                 incumbent->sum(incumbent->estimatedUs, decision.kernels);
}

/// Takes from `queue` the first changes that can be timed together.
Changes Tuner::takeTrial(Changes &queue) {
  Clock::time_point end = Clock::now() + trialTime;
  Changes trial, later;
  Keys taken;
  for (Change &change : queue) {
    bool mayPlan = hasTimeFor(2) && (trial.empty() || Clock::now() < end);
    if (change.kernels.empty() && mayPlan && !isClose(change)) {
      markAsTried(change);
    } else if (change.kernels.empty() || taken.contains(change.site.key) ||
               overlap(change.kernels, taken)) {
      later.push_back(std::move(change));
    } else {
      taken.insert(change.site.key);
      taken.insert(change.kernels.begin(), change.kernels.end());
      trial.push_back(std::move(change));
    }
  }
  queue = std::move(later);
  return trial;
}

Result<Variant> Tuner::build(ArrayRef<Change> changes) {
  Clock::time_point begin = Clock::now();
  Result<Variant> variant = workbench.build(getEntriesWith(changes));
  buildTime = Clock::now() - begin;
  return variant;
}

/// Whether each of `changes` did in company what it does alone, so that the
/// times of its kernels are its own doing.
bool Tuner::isExplainedBy(const Outline &outline,
                          ArrayRef<Change> changes) const {
  Keys expected;
  for (const Change &change : changes) {
    if (!isTaken(outline, change))
      return false;
    if (change.kind == Kind::Decision)
      expected.insert(change.kernels.begin(), change.kernels.end());
  }
  return outline.findChangedKernels(*incumbent) == expected;
}

/// Times `trial`, and adds to `promising` the changes that won most rounds.
Status Tuner::screen(ArrayRef<Change> trial, Changes &promising) {
  if (trial.empty() || !hasTimeFor(2))
    return {};
  Clock::time_point begin = Clock::now();
  Result<Variant> variant = build(trial);
  if (!variant.isOk() || !isExplainedBy(*variant, trial)) {
    if (trial.size() > 1) {
      variant = Status(StatusCode::InvalidArgument); // Frees its weights.
      VTC_TRY(screen(trial.take_front(trial.size() / 2), promising));
      return screen(trial.drop_front(trial.size() / 2), promising);
    }
    markAsTried(trial[0]);
    if (!variant.isOk())
      refuse(trial[0], variant.getStatus());
    return {};
  }

  VTC_TRY_ASSIGN(
      Match match,
      workbench.race(*incumbent, *variant, Verdict::kMinRounds, buildTime / 2));
  trialTime = Clock::now() - begin;
  if (std::ssize(match.rounds) < Verdict::kMinRounds)
    return {};
  for (Change change : trial) {
    ++outcome.timed;
    Verdict verdict = match.judge(change.kernels);
    change.savingSeconds = std::abs(verdict.savingSeconds);
    if (verdict.isPromising) {
      promising.push_back(change);
      continue;
    }
    markAsTried(change);
    if (verdict.isSlower && change.kind == Kind::Decision) {
      std::swap(change.choice, change.site.taken);
      upheld.push_back(change);
    }
  }
  return {};
}

/// The best of `changes` that touch different kernels. The others wait for the
/// next incumbent.
static Changes pickBest(Changes changes) {
  llvm::sort(changes, [](const Change &lhs, const Change &rhs) {
    return std::tie(rhs.savingSeconds, lhs.site.key, lhs.choice) <
           std::tie(lhs.savingSeconds, rhs.site.key, rhs.choice);
  });
  Changes best;
  for (Change &change : changes)
    if (llvm::none_of(best, [&](const Change &better) {
          return better.site.key == change.site.key ||
                 overlap(better.kernels, change.kernels);
        }))
      best.push_back(std::move(change));
  return best;
}

/// Adopts those of `changes` that are faster beyond doubt.
Status Tuner::confirm(Changes changes) {
  if (changes.empty() || !hasTimeFor(1))
    return {};
  Result<Variant> variant = build(changes);
  if (!variant.isOk() || !isExplainedBy(*variant, changes)) {
    if (changes.size() == 1)
      markAsTried(changes[0]);
    changes.resize(changes.size() / 2);
    return confirm(std::move(changes));
  }

  constexpr int kRounds = 2 * Verdict::kMinRounds;
  VTC_TRY_ASSIGN(Match match,
                 workbench.race(*incumbent, *variant, kRounds, buildTime));
  // A kernel may gain at the cost of another, which finds the caches colder.
  bool slowsRuns = match.judgeRuns().isSlower;
  Changes faster;
  for (Change &change : changes) {
    Verdict verdict = match.judge(change.kernels);
    change.savingSeconds = verdict.savingSeconds;
    if (verdict.isFaster && !slowsRuns)
      faster.push_back(change);
    else if (std::ssize(match.rounds) >= kRounds)
      markAsTried(change);
  }
  if (faster.empty())
    return {};
  // What the record holds must have had its outputs checked as a whole.
  if (faster.size() < changes.size())
    variant = build(faster);
  if (!variant.isOk() || !isExplainedBy(*variant, faster)) {
    for (const Change &change : faster)
      markAsTried(change);
    return {};
  }

  for (const Change &change : faster) {
    adopt(change);
    llvm::erase_if(upheld, [&](const Change &outdated) {
      return overlap(outdated.kernels, change.kernels);
    });
  }
  forgetChains();
  incumbent = std::move(*variant);
  return {};
}

/// Records that the planner was right, wherever a pin leaves the plan as it is.
void Tuner::pinUpheld(ArrayRef<Change> changes) {
  if (changes.empty() || !hasTimeFor(0))
    return;
  Result<Outline> outline = workbench.plan(getEntriesWith(changes));
  if (outline.isOk() && outline->findChangedKernels(*incumbent).empty()) {
    for (const Change &change : changes)
      if (isTaken(*outline, change) && entries[change.site.key].choice.empty())
        setChoice(change);
  } else if (changes.size() > 1) {
    pinUpheld(changes.take_front(changes.size() / 2));
    pinUpheld(changes.drop_front(changes.size() / 2));
  }
}

//===----------------------------------------------------------------------===//
// Chains
//===----------------------------------------------------------------------===//

/// What was measured of chains says nothing once their kernels change.
void Tuner::forgetChains() {
  for (const Site &site : incumbent->survey.chains)
    if (entries.contains(site.key))
      edit(site) = {.about = site.about};
}

Status Tuner::chooseChains() {
  if (listChanges(Kind::Chains).empty() || !hasTimeFor(2))
    return {};
  // A chain must beat the launches that a compile would have in its place.
  workbench.shareLaunches(true);
  incumbent.reset();
  VTC_TRY_ASSIGN(incumbent, build({}));

  constexpr int kRounds = 2 * Verdict::kMinRounds;
  for (Changes queue;
       !(queue = listChanges(Kind::Chains)).empty() && hasTimeFor(1);) {
    Change &change = queue.front();
    Result<Variant> variant = build(change);
    if (variant.isOk()) {
      VTC_TRY_ASSIGN(Match match,
                     workbench.race(*incumbent, *variant, kRounds, buildTime));
      if (std::ssize(match.rounds) < kRounds)
        break;
      ++outcome.timed;
      if (Verdict verdict = match.judgeRuns(); verdict.isFaster) {
        change.savingSeconds = verdict.savingSeconds;
        adopt(change);
        incumbent = std::move(*variant);
      }
    } else {
      refuse(change, variant.getStatus());
    }
    markAsTried(change);
    VTC_TRY(save());
  }
  return {};
}

//===----------------------------------------------------------------------===//
// The search
//===----------------------------------------------------------------------===//

/// Begins no trial after `until`, except the first.
Status Tuner::climb(Kind kind, Clock::time_point until) {
  do {
    Changes queue = listChanges(kind), promising;
    if (queue.empty())
      break;
    // Time is kept back to confirm what is found.
    do {
      VTC_TRY(screen(takeTrial(queue), promising));
      VTC_TRY(save());
    } while (!queue.empty() && Clock::now() < until &&
             hasTimeFor(promising.empty() ? 2 : 4));
    VTC_TRY(confirm(pickBest(std::move(promising))));
    VTC_TRY(save());
  } while (Clock::now() < until && hasTimeFor(2));

  // A pin would have stood in the way of its neighbours' changes. The closest
  // alternative goes first, since that is what a choice saves.
  llvm::sort(upheld, [](const Change &lhs, const Change &rhs) {
    return lhs.savingSeconds < rhs.savingSeconds;
  });
  pinUpheld(std::exchange(upheld, {}));
  return save();
}

/// A tiling that was written by hand may have its sizes in any order.
static std::set<llvm::StringRef> getWords(llvm::StringRef text) {
  auto words = llvm::split(text, ' ');
  return {words.begin(), words.end()};
}

/// What was tried against a tiling that is gone must be tried again.
void Tuner::dropStaleTilings() {
  for (const Site &kernel : incumbent->survey.kernels) {
    auto found = entries.find(kernel.key);
    if (found == entries.end() || found->second.choice.empty() ||
        getWords(found->second.choice) == getWords(kernel.taken))
      continue;
    listener.warn(concat("'", found->second.choice, "' no longer fits '",
                         kernel.about, "', which is tuned anew"));
    edit(kernel) = {.about = kernel.about};
  }
}

Status Tuner::start() {
  Clock::time_point begin = Clock::now();
  VTC_TRY_ASSIGN(incumbent, workbench.buildUntuned(listener));
  buildTime = Clock::now() - begin;

  auto hasChoice = [](const auto &entry) {
    return !entry.second.choice.empty();
  };
  if (llvm::any_of(entries, hasChoice)) {
    incumbent.reset();
    Result<Variant> tuned = build({});
    VTC_TRY(tuned.getStatus().within("with the choices of the record"));
    incumbent = std::move(*tuned);
    dropStaleTilings();
  }
  VTC_TRY(save());

  begin = Clock::now();
  VTC_TRY(incumbent->contender.time().getStatus());
  Clock::duration turn = Clock::now() - begin;
  // The simulator's counts repeat, so it takes only one turn.
  trialTime = buildTime + (isSimulated ? 1 : 2 * Verdict::kMinRounds) * turn;
  return {};
}

Result<Outcome> Tuner::run() {
  VTC_TRY(start());
  auto isDone = [&](Kind kind) { return listChanges(kind).empty(); };
  // Time is kept back for the chains.
  Clock::time_point end = deadline;
  if (!incumbent->survey.chains.empty())
    deadline -= std::min(6 * trialTime, (end - Clock::now()) / 3);
  while (hasTimeFor(2) && !(isDone(Kind::Decision) && isDone(Kind::Tiling))) {
    VTC_TRY(
        climb(Kind::Decision, Clock::now() + (deadline - Clock::now()) / 2));
    VTC_TRY(climb(Kind::Tiling, deadline));
  }
  deadline = end;
  VTC_TRY(chooseChains());
  outcome.isComplete =
      isDone(Kind::Decision) && isDone(Kind::Tiling) && isDone(Kind::Chains);
  outcome.trialSeconds = std::chrono::duration<double>(trialTime).count();
  return outcome;
}

Result<Outcome> tune(Task task, Listener &listener) {
  return Tuner(std::move(task), listener).run();
}

} // namespace vtc::tuning
