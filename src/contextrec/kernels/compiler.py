"""A quicker way through Numba's compiler. It rests on Numba's internals, so `jit` uses it only where it is tested.

A kernel means the same as under Numba's own pipeline, and compiles sooner:

- Numba fully optimises a function alone, then in its module, makes machine code of it, and does so again in each
  caller. Here a subroutine stays LLVM code, and a kernel is optimised with its subroutines in it.
- Numba compiles a function for each use of `min`, `max`, `np.empty` or `np.zeros` with new types. Here they are a few
  instructions in place.
- Type inference remembers its answers, and passes that kernels have no use for are skipped.
- `lowering` writes less code for LLVM to remove.
"""

import operator
from typing import Any, ClassVar

import llvmlite.binding as llvm
import numpy as np
from numba import _dynfunc
from numba.core import cgutils, ir, ir_utils, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import ConstantInferenceError
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.cpython.builtins import do_minmax
from numba.extending import intrinsic
from numba.np import arrayobj

from contextrec.kernels.lowering import KernelLower


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of a kernel, its subroutines and its wrapper for Python."""

    def _optimize_functions(self, module: Any) -> None:
        # Counts of references would hinder the optimiser, and pruning recognises their pairs only in tidy code.
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_loop_rotate_pass()
        passes.add_jump_threading_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        # Numba first runs a light round, with the passes that every function has had above.
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _SubroutineLibrary(_KernelLibrary):
    """The LLVM code of a subroutine, which is only ever linked into its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _choice(comparison: Any) -> Any:
    """Make `min` or `max` of two numbers an intrinsic."""

    def choose(typing: Any, first_type: Any, second_type: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return do_minmax(context, builder, signature.args, arguments, comparison)

        return typing.unify_types(first_type, second_type)(first_type, second_type), generate

    return intrinsic(choose)


def _allocation(*, zeroed: bool) -> Any:
    """Make `np.empty` or `np.zeros` an intrinsic."""

    def allocate(typing: Any, shape_type: Any, element_type: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array_type, shape = arrayobj._parse_empty_args(context, builder, signature, arguments)
            array = arrayobj._empty_nd_impl(context, builder, array_type, shape)
            if zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()

        array_type = types.Array(parse_dtype(element_type), parse_shape(shape_type), "C")
        return array_type(shape_type, element_type), generate

    return intrinsic(allocate)


# Each stands in for a call with two positional arguments.
INTRINSICS = {
    min: _choice(operator.lt),
    max: _choice(operator.gt),
    np.empty: _allocation(zeroed=False),
    np.zeros: _allocation(zeroed=True),
}


@register_pass(mutates_CFG=False, analysis_only=False)
class _UseIntrinsics(FunctionPass):  # type: ignore[misc]
    """Puts `INTRINSICS` in place of the functions that they stand for."""

    _name = "contextrec_use_intrinsics"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        for block in code.blocks.values():
            for position, inst in reversed(list(enumerate(block.body))):
                replacement = _intrinsic_for(inst, code)
                if replacement is not None:
                    variable = block.scope.redefine("$intrinsic", inst.loc)
                    definition = ir.Global(variable.name, replacement, inst.loc)
                    block.body.insert(position, ir.Assign(definition, variable, inst.loc))
                    inst.value.func = variable
        code._definitions = ir_utils.build_definitions(code.blocks)
        return True


def _intrinsic_for(inst: Any, code: Any) -> Any:
    """Return the intrinsic that can stand in for the function that an instruction calls, or else None."""
    call = getattr(inst, "value", None)
    if not isinstance(call, ir.Expr) or call.op != "call" or len(call.args) != 2 or call.kws or call.vararg:
        return None
    try:
        return INTRINSICS.get(code.infer_constant(call.func))
    except ConstantInferenceError:  # a method, for example
        return None


@register_pass(mutates_CFG=True, analysis_only=False)
class _KernelLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    """Translates a kernel to machine code."""

    _name = "contextrec_kernel_lowering"
    lowering_class = KernelLower
    library_class = _KernelLibrary

    def run_pass(self, state: Any) -> bool:
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return bool(super().run_pass(state))


@register_pass(mutates_CFG=True, analysis_only=False)
class _SubroutineLowering(_KernelLowering):
    """Translates a subroutine to LLVM code."""

    _name = "contextrec_subroutine_lowering"
    library_class = _SubroutineLibrary

    def run_pass(self, state: Any) -> bool:
        state.flags.no_compile = True
        super().run_pass(state)
        # Callers look the code up by its Python function object, which here has no address and is never called.
        description = state.cr.fndesc
        handle = _dynfunc.make_function(description.lookup_module(), description.qualname, "", 0, state.cr.env, ())
        state.targetctx.insert_user_function(handle, description, [state.library])
        state.cr = state.cr._replace(cfunc=handle)
        return True


class _RememberingTypes:
    """Numba's typing context, with a memory. Inference asks about every operation again in each of its rounds."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._signatures: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = (function, tuple(arguments), tuple(dict(keywords).items()))
        if key not in self._signatures:
            self._signatures[key] = self._context.resolve_function_type(function, arguments, keywords)
        return self._signatures[key]


SKIPPED_PASSES = (
    untyped_passes.InlineClosureLikes,  # kernels have no inner functions or comprehensions
    typed_passes.NopythonRewrites,  # nor array expressions to fuse
    typed_passes.AnnotateTypes,  # it serves `inspect_types` alone
    typed_passes.NativeLowering,  # ours takes its place
)


class KernelCompiler(CompilerBase):  # type: ignore[misc]
    """The pipeline for a kernel."""

    lowering: type = _KernelLowering

    def define_pipelines(self) -> list[Any]:
        """Return Numba's usual passes, with ours in place."""
        self.state.typingctx = _RememberingTypes(self.state.typingctx)
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_UseIntrinsics, untyped_passes.IRProcessing)
        pipeline.add_pass_after(self.lowering, typed_passes.NativeLowering)
        pipeline.passes = [(step, name) for step, name in pipeline.passes if step not in SKIPPED_PASSES]
        pipeline.finalize()
        return [pipeline]


class SubroutineCompiler(KernelCompiler):
    """The pipeline for a subroutine."""

    lowering = _SubroutineLowering
    _compiled: ClassVar[dict[Any, Any]] = {}

    def compile_extra(self, function: Any) -> Any:
        """Compile a function once for each list of types. Numba asks again for a caller with other options."""
        key = (function, tuple(self.state.args))
        if key not in self._compiled:
            result = super().compile_extra(function)
            self._compiled[key] = result._replace(metadata=None)  # Numba refuses to record a time in it twice
        return self._compiled[key]
