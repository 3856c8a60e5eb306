#include "go_asm.h"
#include "textflag.h"

// Makes the system call that the step at R20 describes.
#define CALL_STEP \
	MOVD	(Step_args+0)(R20), R0; \
	MOVD	(Step_args+8)(R20), R1; \
	MOVD	(Step_args+16)(R20), R2; \
	MOVD	(Step_args+24)(R20), R3; \
	MOVD	(Step_args+32)(R20), R4; \
	MOVD	(Step_args+40)(R20), R5; \
	MOVD	Step_trap(R20), R8; \
	SVC

// func vfork(p *Program) int
TEXT ·vfork(SB), NOSPLIT, $0-16
	BL	runtime·entersyscall(SB)
	MOVD	p+0(FP), R19
	ADD	$Program_clone, R19, R20
	CALL_STEP
	CBZ	R0, child
	MOVD	R0, ret+8(FP)
	BL	runtime·exitsyscall(SB)
	RET

	// The child is on the parent's stack, and must not use it.
child:
	MOVD	Program_steps(R19), R20
	MOVD	ZR, R21
loop:
	CALL_STEP
	TBZ	$63, R0, next
	MOVBU	Step_optional(R20), R1
	CBZ	R1, failed
next:
	ADD	$Step__size, R20
	ADD	$1, R21
	B	loop

failed:
	NEG	R0, R0
	MOVD	R0, Program_errno(R19)
	MOVD	R21, Program_failed(R19)
	MOVD	$127, R0
	MOVD	$94, R8 // exit_group
	SVC
	UNDEF
