//===- Work.cpp - What a kernel has to do, on any target ------------------===//

#include "Work.h"

#include "VTC/Dialect/VTensor/IR/Mask.h"
#include "VTC/Dialect/VTensor/IR/SmallProduct.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc::cost {
namespace {

/// Follows values back to buffers, and lists the accesses in a nest.
class NestBuilder {
public:
  /// `labels` has the role and the origin of each loop of `domain`, or nothing.
  NestBuilder(Nest &nest, const Domain &domain, ArrayRef<Loop> labels,
              const Work::Context &context);

  void addLoad(const BoundMap &map) {
    addMap(context.resolve(map), Access::Kind::Load, {});
  }
  void addStore(const BoundMap &map);
  void addBody(linalg::GenericOp op) {
    addInputs(op, getIdentityCoords(domain.getRank()), {}, {});
  }
  /// What was computed so far is computed again if it is needed.
  void startPass() {
    ++pass;
    computed.clear();
  }

  const Domain &getDomain() const { return domain; }

  /// Behind a product with a span, guards repeat so along the last loop.
  int64_t period = 1;

private:
  /// The way to a piece, through the maps before it.
  struct Path {
    double share = 1;
    int64_t tests = 0;
    Guard seams;
  };

  void addMap(const ResolvedMap &resolved, Access::Kind kind, const Path &path);
  void addComputed(const BoundMap &bound, const Piece &piece, const Path &path);
  void addInputs(linalg::GenericOp op, ArrayRef<Expr> coords,
                 ArrayRef<Value> lookups, const Path &path);
  void addLookups(const Expr &expr, ArrayRef<Value> lookups, const Path &path);
  void addAccess(Value buffer, Access::Kind kind, ArrayRef<Expr> coords,
                 const Guard &assumed, const Path &path);
  double getShare(const Guard &guard) const;

  Nest &nest;
  const Work::Context &context;
  Domain domain, typical;
  unsigned pass = 0;
  SmallVector<std::pair<Value, Coords>, 0> computed;
};

} // namespace

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

NestBuilder::NestBuilder(Nest &nest, const Domain &domain,
                         ArrayRef<Loop> labels, const Work::Context &context)
    : nest(nest), context(context), domain(domain) {
  for (auto [dim, size] : llvm::enumerate(domain.getExtents())) {
    Loop loop = labels.size() == domain.getRank()
                    ? labels[dim]
                    : Loop{1, Role::Batch, unsigned(dim)};
    loop.extent = std::max<int64_t>(context.symbols.estimate(size), 1);
    nest.loops.push_back(loop);
    typical.addDim(loop.extent);
  }
}

/// The part of the `count` points from `first` on along the last of `rank`
/// loops at which the conditions that name only that loop hold.
static double countShare(const Guard &guard, unsigned rank, int64_t first,
                         int64_t count) {
  auto own = llvm::filter_to_vector(guard, [&](const Expr &condition) {
    return !condition.hasLookup() &&
           llvm::none_of(llvm::seq(rank - 1), [&](unsigned dim) {
             return condition.dependsOn(dim);
           });
  });
  SmallVector<int64_t> point(rank, 0);
  int64_t hits =
      llvm::count_if(llvm::seq(first, first + count), [&](int64_t i) {
        point.back() = i;
        return llvm::all_of(own, [&](const Expr &condition) {
          return condition.evaluate({point}).value_or(0) >= 0;
        });
      });
  return double(hits) / double(count);
}

/// The part of the loops that lies in the box around `guard`.
double NestBuilder::getShare(const Guard &guard) const {
  double share = 1;
  for (auto [dim, loop] : llvm::enumerate(nest.loops)) {
    if (llvm::none_of(guard, [&](const Expr &e) { return e.dependsOn(dim); }))
      continue;
    Interval range = typical.getRange(Expr::dim(dim), guard);
    share *= std::clamp(double(range.max - range.min + 1) / double(loop.extent),
                        0.0, 1.0);
    if (period > 1 && dim + 1 == nest.loops.size() &&
        range.max >= range.min + period)
      share *= countShare(guard, dim + 1, range.min, period);
  }
  return share;
}

void NestBuilder::addAccess(Value buffer, Access::Kind kind,
                            ArrayRef<Expr> coords, const Guard &assumed,
                            const Path &path) {
  Expr address =
      typical.simplify(context.symbols.specialize(linearize(
                           coords, vtensor::getDomain(buffer).getExtents())),
                       assumed);
  for (Access &known : nest.accesses) {
    if (known.buffer != buffer || known.kind != kind ||
        known.address != address)
      continue;
    known.share = std::max(known.share, path.share);
    known.passes += std::exchange(known.lastPass, pass) != pass;
    return;
  }
  int64_t bytes = getElementBytes(buffer.getType());
  double elements = 1;
  for (int64_t extent : context.symbols.estimate(vtensor::getDomain(buffer)))
    elements *= double(extent);
  nest.accesses.push_back({buffer, kind, address, path.seams, path.share,
                           path.tests, bytes, double(bytes) * elements,
                           context.isConstant(buffer), /*passes=*/1, pass});
}

void NestBuilder::addLookups(const Expr &expr, ArrayRef<Value> lookups,
                             const Path &path) {
  if (!expr.hasLookup())
    return;
  expr.walk([&](const Atom &atom) {
    if (atom.getKind() == Atom::Kind::Lookup)
      addAccess(lookups[atom.getPosition()], Access::Kind::Lookup,
                atom.getOperands().drop_front(), {}, path);
  });
}

void NestBuilder::addMap(const ResolvedMap &resolved, Access::Kind kind,
                         const Path &path) {
  const BoundMap &bound = resolved.map;
  ArrayRef<Piece> pieces = bound.map.getPieces();
  // A fill or a skip only masks lanes, so it is no seam.
  bool hasSeams = llvm::count_if(pieces, std::mem_fn(&Piece::isSource)) > 1;
  double left = 1;
  for (auto [index, piece] : llvm::enumerate(pieces)) {
    Guard assumed = bound.map.getAssumptions(index);
    for (Expr &condition : assumed)
      condition = context.symbols.specialize(condition);
    double part = std::min(left, getShare(assumed));
    // Interleaved pieces each have the whole domain as their box.
    if (part == left && index + 1 < pieces.size() && hasSeams)
      part /= double(pieces.size() - index);
    left -= part;
    for (const Expr &condition : piece.guard)
      nest.conditions.push_back(context.symbols.specialize(condition));
    if (!piece.isSource()) {
      nest.hasFill = true;
      continue;
    }

    Path inner = path;
    inner.share *= part;
    if (hasSeams) {
      inner.tests += int64_t(std::min(index + 1, pieces.size() - 1));
      llvm::append_range(inner.seams, assumed);
    }
    for (const Expr &expr : llvm::concat<const Expr>(piece.guard, piece.coords))
      addLookups(expr, bound.lookups, inner);
    Value source = bound.sources[piece.source];
    if (resolved.buffers.contains(source))
      addAccess(source, kind, piece.coords, assumed, inner);
    else
      addComputed(bound, piece, inner);
  }
}

void NestBuilder::addComputed(const BoundMap &bound, const Piece &piece,
                              const Path &path) {
  Value source = bound.sources[piece.source];
  std::pair<Value, Coords> element{source, piece.coords};
  if (llvm::is_contained(computed, element))
    return;
  computed.push_back(element);

  Operation *op = source.getDefiningOp();
  if (isElementwise(op))
    return addInputs(cast<linalg::GenericOp>(op), piece.coords, bound.lookups,
                     path);
  auto view = dyn_cast<ViewOp>(op);
  if (!view) {
    if (op->hasAttr(kInlinedAttr))
      context.inlined.insert(op);
    return;
  }
  // A view that is over budget. Unless it is read whole, take it for a gather.
  if (domain == vtensor::getDomain(source) &&
      bound.map == IndexMap::getIdentity(domain))
    addMap(context.resolve(view.getBoundMap()), Access::Kind::Load, path);
  else
    nest.gathers += path.share * double(view.getMap().getPieces().size());
}

void NestBuilder::addInputs(linalg::GenericOp op, ArrayRef<Expr> coords,
                            ArrayRef<Value> lookups, const Path &path) {
  // What the inner loops do not change is computed before them.
  double share = path.share;
  for (unsigned dim : llvm::reverse(llvm::seq(domain.getRank()))) {
    int64_t extent = nest.loops[dim].extent;
    if (extent > 1 &&
        llvm::any_of(coords, [&](const Expr &e) { return e.dependsOn(dim); }))
      break;
    share /= double(extent);
  }
  nest.operations += share * double(getBodyCost(op));

  for (OpOperand *input : op.getDpsInputOperands()) {
    if (!isa<TensorType>(input->get().getType()))
      continue;
    BoundMap map{
        IndexMap::get(
            domain,
            substitute(getCoords(op.getMatchingIndexingMap(input)), coords)),
        {input->get()}};
    map.lookups.assign(lookups);
    addMap(context.resolve(map), Access::Kind::Load, path);
  }
}

void NestBuilder::addStore(const BoundMap &map) {
  ResolvedMap store{map};
  store.buffers.insert_range(map.sources);
  addMap(store, Access::Kind::Store, {});
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

bool Operand::isConstant() const {
  return operations == 0 && gathers == 0 && !accesses.empty() &&
         llvm::all_of(accesses, [](const Access &access) {
           return access.isConstant && access.kind == Access::Kind::Load;
         });
}

static Operand getOperand(const BoundMap &map, ArrayRef<Loop> labels,
                          const Work::Context &context) {
  Operand operand;
  operand.elementBytes = getElementBytes(map.sources.front().getType());
  NestBuilder builder(operand, map.map.getDomain(), labels, context);
  if (!map.map.getDomain().isEmpty())
    builder.addLoad(map);
  operand.findMotions();
  return operand;
}

/// Drops the batch loops along which `operand` repeats itself, and returns how
/// often it did.
static int64_t dropRepeats(Operand &operand) {
  int64_t repeats = 1;
  for (unsigned loop : llvm::reverse(operand.select(Role::Batch))) {
    int64_t extent = operand.loops[loop].extent;
    if (llvm::any_of(operand.accesses, [&](const Access &access) {
          return !operand.isStill(access, loop) ||
                 access.motions[loop].uniform < extent;
        }))
      continue;
    repeats *= extent;
    operand.loops.erase(operand.loops.begin() + loop);
    for (Access &access : operand.accesses)
      access.motions.erase(access.motions.begin() + loop);
  }
  return repeats;
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

int64_t Product::getNumTaps() const {
  int64_t taps = 1;
  for (const Window &window : windows)
    taps *= window.taps;
  return taps;
}

/// The label of the outer of the loops that `coord` depends on.
static Loop getLabel(const Contraction &contraction, const Expr &coord) {
  for (auto [dims, role] : {std::pair(&contraction.batchDims, Role::Batch),
                            std::pair(&contraction.mDims, Role::Rows),
                            std::pair(&contraction.nDims, Role::Columns),
                            std::pair(&contraction.kDims, Role::Depth)})
    for (unsigned dim : *dims)
      if (contraction.extents[dim] > 1 && coord.dependsOn(dim))
        return {contraction.extents[dim], role, dim};
  return {1};
}

/// Adds the windows that slide over `tensor` to `windows`.
static Operand getProductOperand(const Contraction &contraction, Value tensor,
                                 ArrayRef<Expr> coords,
                                 SmallVectorImpl<Window> &windows,
                                 const Work::Context &context) {
  Coords extents(getDomain(tensor).getExtents());
  Coords visited = getIdentityCoords(coords.size());
  SmallVector<Loop> labels;
  for (auto [dim, coord] : llvm::enumerate(coords)) {
    Loop loop = labels.emplace_back(getLabel(contraction, coord));
    int64_t stride = coord.getCoefficient(loop.origin);
    if (coord.asDim() || loop.extent == 1 || stride < 1)
      continue;
    auto tap = llvm::find_if(contraction.kDims, [&](unsigned other) {
      return other != loop.origin && contraction.extents[other] > 1 &&
             coord.getCoefficient(other) > 0;
    });
    if (tap != contraction.kDims.end()) {
      if (loop.role == Role::Rows)
        windows.push_back({loop.origin, loop.extent, contraction.extents[*tap],
                           stride, coord.getCoefficient(*tap)});
    } else if (stride > 1) {
      extents[dim] = contraction.loops.getExtents()[loop.origin];
      visited[dim] = visited[dim] * stride + coord.getConstantTerm();
    }
  }
  return getOperand({IndexMap::get(Domain(extents), visited), {tensor}}, labels,
                    context);
}

static Product getProduct(const Contraction &contraction,
                          const Work::Context &context) {
  auto getSize = [&](ArrayRef<unsigned> dims) {
    return std::max<int64_t>(contraction.getSize(dims), 1);
  };
  Product product;
  SmallVector<Window, 2> ofFilter;
  product.lhs =
      getProductOperand(contraction, contraction.lhs, contraction.lhsCoords,
                        product.windows, context);
  product.rhs = getProductOperand(contraction, contraction.rhs,
                                  contraction.rhsCoords, ofFilter, context);
  int64_t batches = getSize(contraction.batchDims);
  int64_t moreRows = std::gcd(dropRepeats(product.rhs), batches);
  int64_t moreColumns = std::gcd(dropRepeats(product.lhs), batches / moreRows);
  product.batches = batches / moreRows / moreColumns;
  product.rows = getSize(contraction.mDims) * moreRows;
  product.columns = getSize(contraction.nDims) * moreColumns;
  product.depth = getSize(contraction.kDims);
  if (auto span = contraction.op->getAttrOfType<IntegerAttr>(kSpanAttr))
    product.span = std::max<int64_t>(span.getInt(), 1);
  return product;
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

/// For a tensor whose last two dimensions are `outer` and `inner`.
static SmallVector<Loop> getMatrixLabels(Value tensor, Role outer, Role inner) {
  SmallVector<Loop> labels;
  for (unsigned dim : llvm::seq(getDomain(tensor).getRank()))
    labels.push_back({1, Role::Batch, dim});
  labels.end()[-2].role = outer;
  labels.back().role = inner;
  return labels;
}

static Attention getAttention(AttentionOp op, const Work::Context &context) {
  auto get = [&](Value tensor, Role outer, Role inner) {
    return getOperand(BoundMap::getIdentity(tensor),
                      getMatrixLabels(tensor, outer, inner), context);
  };
  auto getSize = [](const Operand &operand, Role role) {
    return operand.getSize(operand.select(role));
  };
  Attention result{get(op.getQuery(), Role::Rows, Role::Depth),
                   get(op.getKey(), Role::Columns, Role::Depth),
                   get(op.getValue(), Role::Columns, Role::Depth)};
  for (Value extra : op.getExtras())
    result.extras.push_back(get(extra, Role::Rows, Role::Columns));
  int64_t heads = getSize(result.query, Role::Batch);
  int64_t keyRepeats = dropRepeats(result.key);
  int64_t valueRepeats = dropRepeats(result.value);
  int64_t sharing = std::gcd(std::gcd(keyRepeats, valueRepeats), heads);
  result.keyGroups = keyRepeats / sharing;
  result.valueGroups = valueRepeats / sharing;
  result.groups = heads / sharing;
  result.rows = getSize(result.query, Role::Rows) * sharing;
  result.keys = getSize(result.key, Role::Columns);
  result.depth = getSize(result.key, Role::Depth);
  result.width = getSize(result.value, Role::Depth);
  result.hasSymbolicRows =
      getDomain(op.getQuery()).getExtents().end()[-2].hasSymbol();
  result.scoreOperations = double(getBodyCost(op));
  result.positions = result.rows / sharing;
  result.hasSoftmax = op.hasSoftmax();
  result.hasMasks =
      !Masks(op.getModifier().front(), /*trustsLowest=*/true).empty();
  if (auto band = op->getAttrOfType<DenseI64ArrayAttr>(kBandAttr);
      band && band.size() == 2)
    std::tie(result.before, result.after) = std::pair(band[0], band[1]);
  return result;
}

static void exchangeRoles(Nest &nest) {
  for (Loop &loop : nest.loops)
    if (loop.role == Role::Depth || loop.role == Role::Columns)
      loop.role = loop.role == Role::Depth ? Role::Columns : Role::Depth;
}

/// Turns a matmul that is inlined in another into the attention that
/// `--vtc-nest-products` makes of them. The hidden layer runs along the keys.
static void nestProducts(Work &work) {
  Product first = *std::exchange(work.producer, std::nullopt);
  Product second = *std::exchange(work.product, std::nullopt);
  exchangeRoles(second.lhs);
  exchangeRoles(second.rhs);
  llvm::for_each(work.results, exchangeRoles);
  Attention &nested =
      work.attention.emplace(Attention{first.lhs, first.rhs, second.rhs});
  nested.scoreOperations = std::exchange(second.lhs.operations, 0);
  if (!second.lhs.accesses.empty())
    nested.extras.push_back(second.lhs);
  nested.groups = nested.keyGroups = nested.valueGroups = 1;
  nested.rows = nested.positions = second.rows;
  nested.keys = second.depth;
  nested.depth = first.depth;
  nested.width = second.columns;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static SmallVector<Loop> getLoopLabels(linalg::GenericOp op) {
  SmallVector<Loop> labels;
  for (auto [dim, kind] : llvm::enumerate(op.getIteratorTypesArray()))
    labels.push_back(
        {1, kind == utils::IteratorType::reduction ? Role::Depth : Role::Batch,
         unsigned(dim)});
  return labels;
}

/// Adds the transfers over the domain of `builder`, and removes them from
/// `pending`.
static bool addTransfers(NestBuilder &builder,
                         SmallVectorImpl<const Transfer *> &pending) {
  size_t before = pending.size();
  llvm::erase_if(pending, [&](const Transfer *transfer) {
    if (transfer->to.map.getDomain() != builder.getDomain())
      return false;
    builder.addLoad(transfer->from);
    builder.addStore(transfer->to);
    return true;
  });
  return pending.size() < before;
}

static Reduction getReduction(ArrayRef<Operation *> anchors,
                              SmallVectorImpl<const Transfer *> &pending,
                              const Work::Context &context) {
  auto first = cast<linalg::GenericOp>(anchors.front());
  Reduction reduction{{}, 0};
  NestBuilder builder(reduction.nest, getLoops(first), getLoopLabels(first),
                      context);
  for (Operation *anchor : anchors) {
    auto op = cast<linalg::GenericOp>(anchor);
    if (getLoops(op) != builder.getDomain())
      continue;
    builder.addBody(op);
    builder.startPass();
    ++reduction.passes;
  }
  reduction.passes += addTransfers(builder, pending);
  reduction.nest.findMotions();
  return reduction;
}

Work Work::collect(ArrayRef<Operation *> anchors, ArrayRef<Transfer> transfers,
                   const Context &context) {
  SmallVector<const Transfer *, 2> pending;
  for (const Transfer &transfer : transfers)
    if (!transfer.to.map.getDomain().isEmpty())
      pending.push_back(&transfer);

  Work work;
  SmallVector<Loop> labels;
  Operation *anchor = anchors.empty() ? nullptr : anchors.front();
  auto generic = dyn_cast_or_null<linalg::GenericOp>(anchor);
  if (auto attention = dyn_cast_or_null<AttentionOp>(anchor)) {
    work.attention = getAttention(attention, context);
    labels = getMatrixLabels(attention.getQuery(), Role::Rows, Role::Depth);
  } else if (generic && !getLoops(generic).isEmpty()) {
    if (std::optional<Contraction> contraction = Contraction::match(generic)) {
      work.product = getProduct(*contraction, context);
      for (const Expr &coord : contraction->resultCoords)
        labels.push_back(getLabel(*contraction, coord));
    } else {
      work.reduction = getReduction(anchors, pending, context);
      labels = getLoopLabels(generic);
      llvm::erase_if(labels,
                     [](const Loop &loop) { return loop.role == Role::Depth; });
    }
  }

  while (!pending.empty()) {
    Nest &nest = work.results.emplace_back();
    NestBuilder builder(nest, pending.front()->to.map.getDomain(), labels,
                        context);
    builder.period = work.product ? work.product->span : 1;
    addTransfers(builder, pending);
    nest.findMotions();
  }

  // One reduction may read another, which lengthens the list.
  for (size_t next = 0; next < context.inlined.size(); ++next) {
    auto op = cast<linalg::GenericOp>(context.inlined[next]);
    if (std::optional<Contraction> product = Contraction::match(op)) {
      work.producer = getProduct(*product, context);
      continue;
    }
    Nest &nest = work.inlined.emplace_back();
    NestBuilder(nest, getLoops(op), getLoopLabels(op), context).addBody(op);
    nest.findMotions();
  }
  if (work.producer && work.product && work.producer->windows.empty() &&
      work.product->windows.empty())
    nestProducts(work);
  return work;
}

void Footprint::add(const Nest &nest) {
  for (const Access &access : nest.accesses) {
    double &known = counted[{access.buffer, access.isStore()}];
    double bytes = std::min(nest.getSectorBytes(access, sectorBytes),
                            access.bufferBytes - known);
    known += bytes;
    (access.isConstant ? constantBytes : variableBytes) += bytes;
    ++numAccesses;
  }
}

} // namespace vtc::cost
