//===- Dependence.cpp - Which elements depend on which --------------------===//

#include "VTC/Planning/Dependence.h"

#include "VTC/Dialect/VTensor/Transforms/Dataflow.h"

#include <map>

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {
namespace {

/// A loop nest that reads tensors: that of a result, or of an anchor.
struct Loops {
  /// At typical sizes.
  Domain domain;
  /// The loops over which one result gathers its terms.
  SmallVector<unsigned> gathering = {};
  /// What holds already for the tensor that the nest computes.
  Reach reach = Reach::OneToOne;
  /// How often the nest runs.
  double repeats = 1;
};

class Tracer {
public:
  Tracer(function_ref<bool(Value)> isLoaded, const Symbols &symbols)
      : isLoaded(isLoaded), symbols(symbols) {}

  Dependences run(ArrayRef<Value> results);

private:
  /// An element that a point of a nest needs. The pieces of a view are
  /// alternatives, so they stay on one `branch`; each input of an op has its
  /// own.
  struct Read {
    Value tensor;
    Coords coords;
    size_t branch = 0;
  };

  Domain getTypical(const Domain &domain) const;
  void traceAnchor(Operation *op, Reach reach);
  void traceWhole(Value tensor, unsigned numGathering, Reach reach,
                  double repeats);
  void trace(const Loops &loops, const Read &first);
  void addInputs(linalg::GenericOp op, ArrayRef<Expr> coords, size_t branch,
                 std::vector<Read> &pending);

  function_ref<bool(Value)> isLoaded;
  const Symbols &symbols;
  Dependences found;
  /// The anchors that are yet to be traced, the latest last.
  std::map<Operation *, Reach, decltype([](Operation *lhs, Operation *rhs) {
             return lhs->isBeforeInBlock(rhs);
           })>
      anchors;
};

} // namespace

StringRef stringifyReach(Reach reach) {
  constexpr StringLiteral kNames[] = {"one-to-one", "window", "row", "all",
                                      "lookup"};
  return kNames[llvm::to_underlying(reach)];
}

static double getExtent(const Loops &loops, unsigned dim) {
  return double(loops.domain.getExtents()[dim].getConstantTerm());
}

/// Whether neighbouring results read runs of `coord` that overlap.
static bool overlaps(const Loops &loops, const Expr &coord) {
  double span = 0, step = INFINITY;
  for (unsigned dim : llvm::seq(loops.domain.getRank())) {
    auto stride = double(std::abs(coord.getCoefficient(dim)));
    if (llvm::is_contained(loops.gathering, dim))
      span += stride * (getExtent(loops, dim) - 1);
    else if (stride > 0)
      step = std::min(step, stride);
  }
  return step <= span;
}

/// Whether `coord` moves both from result to result and among the terms of one.
static bool slides(const Loops &loops, const Expr &coord) {
  bool movesAcross = false, movesWithin = false;
  for (unsigned dim : llvm::seq(loops.domain.getRank()))
    if (getExtent(loops, dim) > 1 && coord.dependsOn(dim))
      (llvm::is_contained(loops.gathering, dim) ? movesWithin : movesAcross) =
          true;
  return movesAcross && movesWithin;
}

static Dependence classify(const Loops &loops, Value tensor,
                           ArrayRef<Expr> coords, bool isWindow) {
  double points = loops.repeats, touched = 1, gathered = 1;
  for (unsigned dim : llvm::seq(loops.domain.getRank())) {
    double extent = getExtent(loops, dim);
    points *= extent;
    if (llvm::none_of(coords, [&](const Expr &e) { return e.dependsOn(dim); }))
      continue;
    touched *= extent;
    gathered *= llvm::is_contained(loops.gathering, dim) ? extent : 1;
  }
  double elements = std::max(double(estimateElements(tensor)), 1.0);
  // A single coordinate may slide just because its rows lie one after another.
  isWindow |=
      llvm::any_of(coords, [&](const Expr &e) { return overlaps(loops, e); }) ||
      llvm::count_if(coords, [&](const Expr &e) { return slides(loops, e); }) >
          1;

  Reach reach = Reach::Row;
  if (llvm::any_of(coords, std::mem_fn(&Expr::hasLookup)))
    reach = Reach::Lookup;
  else if (gathered == 1)
    reach = Reach::OneToOne;
  else if (isWindow)
    reach = Reach::Window;
  else if (gathered >= elements)
    reach = Reach::All;
  return {std::max(reach, loops.reach), points / std::min(touched, elements)};
}

Domain Tracer::getTypical(const Domain &domain) const {
  Domain typical;
  for (int64_t extent : symbols.estimate(domain))
    typical.addDim(std::max<int64_t>(extent, 1));
  return typical;
}

void Tracer::addInputs(linalg::GenericOp op, ArrayRef<Expr> coords,
                       size_t branch, std::vector<Read> &pending) {
  for (OpOperand *input : op.getDpsInputOperands())
    if (isa<TensorType>(input->get().getType()))
      pending.push_back(
          {input->get(),
           substitute(getCoords(op.getMatchingIndexingMap(input)), coords),
           llvm::hash_combine(branch, input)});
}

/// The inputs of `view` that its element at `coords` may need.
static std::vector<std::pair<Value, Coords>> followView(ViewOp view,
                                                        ArrayRef<Expr> coords) {
  std::vector<std::pair<Value, Coords>> reads;
  for (const Piece &piece : view.getMap().getPieces())
    if (piece.isSource())
      reads.emplace_back(view.getSources()[piece.source],
                         substitute(piece.coords, coords));
  view.getMap().forEachExpr([&](const Expr &expr) {
    expr.walk([&](const Atom &atom) {
      if (atom.getKind() == Atom::Kind::Lookup)
        reads.emplace_back(view.getLookups()[atom.getPosition()],
                           substitute(atom.getOperands().drop_front(), coords));
    });
  });
  return reads;
}

void Tracer::trace(const Loops &loops, const Read &first) {
  // Hand-written IR may pile up stencils, or maps that do not simplify.
  constexpr size_t kMaxReadsOfOne = 16;
  // The op's own window counts even if its strides leave no overlap.
  bool isWindow = llvm::any_of(first.coords,
                               [&](const Expr &e) { return slides(loops, e); });

  std::vector<Read> pending{first};
  DenseMap<Value, SmallVector<Read, 1>> seen;
  while (!pending.empty()) {
    Read read = std::move(pending.back());
    pending.pop_back();
    if (isImmediate(read.tensor))
      continue;
    for (Expr &coord : read.coords)
      coord = loops.domain.simplify(symbols.specialize(coord));
    SmallVector<Read, 1> &others = seen[read.tensor];
    if (others.size() >= kMaxReadsOfOne ||
        llvm::is_contained(llvm::map_range(others, std::mem_fn(&Read::coords)),
                           read.coords))
      continue;
    others.push_back(read);

    Operation *op = read.tensor.getDefiningOp();
    bool isInput = !op || isLoaded(read.tensor);
    bool isTooLarge = llvm::any_of(read.coords, [](const Expr &coord) {
      return coord.getSize() > IndexMap::kMaxExprSize;
    });
    if (auto view = dyn_cast_if_present<ViewOp>(op);
        view && !isInput && !isTooLarge) {
      for (auto &[tensor, coords] : followView(view, read.coords))
        pending.push_back({tensor, coords, read.branch});
      continue;
    }
    if (!isInput && isElementwise(op)) {
      addInputs(cast<linalg::GenericOp>(op), read.coords, read.branch, pending);
      continue;
    }

    Dependence dependence = classify(loops, read.tensor, read.coords, isWindow);
    if (read.branch != others.front().branch)
      dependence.join({Reach::Window});
    if (isInput)
      found[read.tensor].join(dependence);
    else
      anchors[op] = std::max(anchors[op], dependence.reach);
  }
}

/// Reads each element of `tensor`, gathering over its last dimensions.
void Tracer::traceWhole(Value tensor, unsigned numGathering, Reach reach,
                        double repeats) {
  Domain domain = getTypical(getDomain(tensor));
  unsigned rank = domain.getRank();
  trace({domain, llvm::to_vector(llvm::seq(rank - numGathering, rank)), reach,
         repeats},
        {tensor, getIdentityCoords(rank)});
}

void Tracer::traceAnchor(Operation *op, Reach reach) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    Loops loops{getTypical(getLoops(generic)), {}, reach};
    generic.getReductionDims(loops.gathering);
    std::vector<Read> inputs;
    addInputs(generic, getIdentityCoords(loops.domain.getRank()), 0, inputs);
    for (const Read &input : inputs)
      trace(loops, input);
    return;
  }
  if (auto attention = dyn_cast<AttentionOp>(op)) {
    auto countRows = [&](Value tensor) {
      return double(symbols.estimate(getDomain(tensor)).end()[-2]);
    };
    traceWhole(attention.getQuery(), 1, reach, countRows(attention.getKey()));
    for (Value tensor : {attention.getKey(), attention.getValue()})
      traceWhole(tensor, 2, reach, countRows(attention.getQuery()));
    for (Value extra : attention.getExtras())
      traceWhole(extra, 1, reach, 1);
    return;
  }
  for (Value input : getTensorInputs(op))
    traceWhole(input, 0, reach, 1);
}

Dependences Tracer::run(ArrayRef<Value> results) {
  for (Value result : results)
    traceWhole(result, 0, Reach::OneToOne, 1);
  while (!anchors.empty()) {
    auto latest = anchors.extract(std::prev(anchors.end()));
    traceAnchor(latest.key(), latest.mapped());
  }
  return std::move(found);
}

Dependences findDependences(ArrayRef<Value> results,
                            function_ref<bool(Value)> isLoaded,
                            const Symbols &symbols) {
  return Tracer(isLoaded, symbols).run(results);
}

Dependences findDependences(KernelOp kernel) {
  SmallVector<Value> results;
  for (StoreOp store : kernel.getBody()->getOps<StoreOp>()) {
    results.push_back(store.getValue());
    llvm::append_range(results, store.getBoundMap().lookups);
  }
  Dependences inside = findDependences(results, llvm::IsaPred<BlockArgument>,
                                       Symbols::of(kernel));

  Dependences found;
  for (auto [input, argument] :
       llvm::zip_equal(kernel.getInputs(), kernel.getInputArgs())) {
    // What no map leads to is read by `tensor.extract` in some body.
    auto known = inside.find(argument);
    found[input].join(known == inside.end() ? Dependence{Reach::Lookup}
                                            : known->second);
  }
  return found;
}

} // namespace vtc
