#include "go_asm.h"
#include "textflag.h"

// Makes the system call that the step at R12 describes.
#define CALL_STEP \
	MOVQ	(Step_args+0)(R12), DI; \
	MOVQ	(Step_args+8)(R12), SI; \
	MOVQ	(Step_args+16)(R12), DX; \
	MOVQ	(Step_args+24)(R12), R10; \
	MOVQ	(Step_args+32)(R12), R8; \
	MOVQ	(Step_args+40)(R12), R9; \
	MOVQ	Step_trap(R12), AX; \
	SYSCALL

// func vfork(p *Program) int
TEXT ·vfork(SB), NOSPLIT, $0-16
	CALL	runtime·entersyscall(SB)
	MOVQ	p+0(FP), BX
	LEAQ	Program_clone(BX), R12
	CALL_STEP
	TESTQ	AX, AX
	JEQ	child
	MOVQ	AX, ret+8(FP)
	CALL	runtime·exitsyscall(SB)
	RET

	// The child is on the parent's stack, and must not use it.
child:
	MOVQ	Program_steps(BX), R12
	XORQ	R13, R13
loop:
	CALL_STEP
	TESTQ	AX, AX
	JGE	next
	CMPB	Step_optional(R12), $0
	JEQ	failed
next:
	ADDQ	$Step__size, R12
	INCQ	R13
	JMP	loop

failed:
	NEGQ	AX
	MOVQ	AX, Program_errno(BX)
	MOVQ	R13, Program_failed(BX)
	MOVQ	$127, DI
	MOVQ	$231, AX // exit_group
	SYSCALL
	INT	$3
