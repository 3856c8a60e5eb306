#include "go_asm.h"
#include "textflag.h"

// Makes the system call that the step at R12 describes.
#define CALL_STEP \
	MOVQ	(step_args+0)(R12), DI; \
	MOVQ	(step_args+8)(R12), SI; \
	MOVQ	(step_args+16)(R12), DX; \
	MOVQ	(step_args+24)(R12), R10; \
	MOVQ	(step_args+32)(R12), R8; \
	MOVQ	(step_args+40)(R12), R9; \
	MOVQ	step_trap(R12), AX; \
	SYSCALL

// func vfork(p *program) int
TEXT ·vfork(SB), NOSPLIT, $0-16
	CALL	runtime·entersyscall(SB)
	MOVQ	p+0(FP), BX
	LEAQ	program_clone(BX), R12
	CALL_STEP
	TESTQ	AX, AX
	JEQ	child
	MOVQ	AX, ret+8(FP)
	CALL	runtime·exitsyscall(SB)
	RET

	// The child is on the parent's stack, and must not use it.
child:
	MOVQ	program_steps(BX), R12
	XORQ	R13, R13
loop:
	CALL_STEP
	TESTQ	AX, AX
	JGE	next
	CMPB	step_optional(R12), $0
	JEQ	failed
next:
	ADDQ	$step__size, R12
	INCQ	R13
	JMP	loop

failed:
	NEGQ	AX
	MOVQ	AX, program_errno(BX)
	MOVQ	R13, program_failed(BX)
	MOVQ	$127, DI
	MOVQ	$231, AX // exit_group
	SYSCALL
	INT	$3
