//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// SPREAD fills a vector register with one byte.
#define SPREAD(byte, register) \
	MOVL   $(byte*0x01010101), AX \
	MOVL   AX, register           \
	PSHUFD $0, register, register

// SPECIAL sets a bit of AX for each of 16 bytes that is not plain. As signed bytes, both control
// characters and what is not ASCII lie below a space.
#define SPECIAL(place) \
	MOVOU    place, X0 \
	MOVO     X10, X1   \
	PCMPGTB  X0, X1    \
	MOVO     X0, X2    \
	PCMPEQB  X8, X2    \
	PCMPEQB  X9, X0    \
	POR      X2, X1    \
	POR      X1, X0    \
	PMOVMSKB X0, AX

// func skipPlain(data []byte, i int) int
TEXT ·skipPlain(SB), NOSPLIT, $0-40
	MOVQ data_base+0(FP), SI
	MOVQ data_len+8(FP), DI
	MOVQ i+24(FP), BX
	SUBQ $16, DI // the last place at which 16 bytes can be read
	SPREAD(0x22, X8)  // quote
	SPREAD(0x5c, X9)  // backslash
	SPREAD(0x20, X10) // space

block:
	CMPQ  BX, DI
	JGT   done
	SPECIAL((SI)(BX*1))
	TESTL AX, AX
	JNZ   found
	ADDQ  $16, BX
	JMP   block

found:
	TZCNTL AX, AX
	ADDQ   AX, BX

done:
	MOVQ BX, ret+32(FP)
	RET

// func skipPlainMember(data []byte, i int) (colon, end int)
TEXT ·skipPlainMember(SB), NOSPLIT, $0-48
	MOVQ data_base+0(FP), SI
	MOVQ data_len+8(FP), DI
	MOVQ i+24(FP), BX
	XORL R8, R8 // colon
	XORL R9, R9 // end
	LEAQ 36(BX), AX // the quote, 32 bytes, and the three that may follow a name
	CMPQ AX, DI
	JGT  done
	CMPB (SI)(BX*1), $0x22
	JNE  done
	SPREAD(0x22, X8)  // quote
	SPREAD(0x5c, X9)  // backslash
	SPREAD(0x20, X10) // space

	// DX marks what is not plain in the 32 bytes after the quote. The first must end the name.
	SPECIAL(1(SI)(BX*1))
	MOVL   AX, DX
	SPECIAL(17(SI)(BX*1))
	SHLL   $16, AX
	ORL    AX, DX
	JZ     done
	TZCNTL DX, AX
	LEAQ   1(BX)(AX*1), CX
	CMPW   (SI)(CX*1), $0x3a22 // a quote and a colon
	JNE    done
	LEAQ   1(CX), R8
	CMPB   2(SI)(CX*1), $0x22
	JNE    done

	// Without the name's last quote and the value's first, the next mark must end the value.
	LEAL -1(DX), AX
	ANDL AX, DX
	LEAL -1(DX), AX
	ANDL DX, AX
	LEAQ 1(BX), BX
	JNZ  found
	ADDQ $32, BX
	ADDQ $3, CX
	CMPQ CX, BX
	CMOVQGT CX, BX
	SUBQ $16, DI // the last place at which 16 bytes can be read

block:
	CMPQ  BX, DI
	JGT   tail
	SPECIAL((SI)(BX*1))
	TESTL AX, AX
	JNZ   found
	ADDQ  $16, BX
	JMP   block

tail:
	// The last 16 bytes, without those that have been passed.
	SPECIAL((SI)(DI*1))
	MOVQ  BX, CX
	SUBQ  DI, CX
	SHRL  CX, AX
	TESTL AX, AX
	JZ    done

found:
	TZCNTL AX, AX
	ADDQ   AX, BX
	CMPB   (SI)(BX*1), $0x22
	JNE    done
	LEAQ   1(BX), R9

done:
	MOVQ R8, colon+32(FP)
	MOVQ R9, end+40(FP)
	RET

// func skipText(data []byte, i int) (next int, passed form)
TEXT ·skipText(SB), NOSPLIT, $0-41
	MOVQ data_base+0(FP), SI
	MOVQ data_len+8(FP), DI
	MOVQ i+24(FP), BX
	SUBQ $17, DI // the last place at which 16 bytes and the next can be read
	SPREAD(0x22, X8)  // quote
	SPREAD(0x5c, X9)  // backslash
	SPREAD(0x1f, X10) // the last control character
	SPREAD(0x6e, X11) // n
	SPREAD(0x72, X12) // r
	SPREAD(0x74, X13) // t
	PXOR X7, X7 // every byte so far, or-ed
	XORL R8, R8 // every backslash so far, or-ed
	XORL R9, R9 // 1 if the first byte of this block is escaped

block:
	CMPQ  BX, DI
	JGT   short
	MOVOU (SI)(BX*1), X0
	MOVOU 1(SI)(BX*1), X1
	POR   X0, X7

	// X2 marks the bytes that are followed by n, r, t or a quote.
	MOVO    X1, X2
	PCMPEQB X11, X2
	MOVO    X1, X3
	PCMPEQB X12, X3
	POR     X3, X2
	MOVO    X1, X3
	PCMPEQB X13, X3
	POR     X3, X2
	PCMPEQB X8, X1
	POR     X1, X2

	// CX marks the backslashes, and AX those that begin another escape, and the control characters.
	MOVO     X0, X3
	PCMPEQB  X9, X3
	PMOVMSKB X3, CX
	PANDN    X3, X2
	MOVO     X0, X3
	PMINUB   X10, X3
	PCMPEQB  X0, X3
	POR      X3, X2
	PMOVMSKB X2, AX

	// Add the quotes that follow no backslash.
	PCMPEQB  X8, X0
	PMOVMSKB X0, DX
	LEAL     (R9)(CX*2), R10
	NOTL     R10
	ANDL     R10, DX
	ORL      DX, AX
	JNZ      found

	ORL  CX, R8
	MOVL CX, R9
	SHRL $15, R9
	ADDQ $16, BX
	JMP  block

found:
	LEAL -1(AX), DX
	XORL AX, DX // the bytes up to the first that was found
	ANDL DX, CX
	ORL  CX, R8
	TZCNTL AX, R9

short:
	ADDQ     R9, BX
	MOVQ     BX, next+32(FP)
	XORL     AX, AX
	MOVL     $const_escaped, DX
	TESTL    R8, R8
	CMOVLNE  DX, AX
	LEAL     const_maybeNotASCII(AX), DX
	PMOVMSKB X7, CX
	TESTL    CX, CX
	CMOVLNE  DX, AX
	MOVB     AX, passed+40(FP)
	RET

// func copyText(out, in []byte) (written, read int, passed form)
//
// Each round copies 32 bytes and keeps those before the first backslash. Whether there was one
// decides no branch, since escapes come at random.
TEXT ·copyText(SB), NOSPLIT, $0-65
	MOVQ out_base+0(FP), DI
	MOVQ in_base+24(FP), SI
	MOVQ in_len+32(FP), R8
	SUBQ $34, R8 // the last place at which 32 bytes and an escape can be read
	LEAQ ·unescaped(SB), R9
	MOVQ $(1<<32), R10
	SPREAD(0x5c, X9)
	PXOR X7, X7 // every byte so far, or-ed
	XORL BX, BX // read
	XORL DX, DX // written

round:
	CMPQ  BX, R8
	JGT   done
	MOVOU (SI)(BX*1), X0
	MOVOU 16(SI)(BX*1), X1
	MOVOU X0, (DI)(DX*1)
	MOVOU X1, 16(DI)(DX*1)
	POR   X0, X7
	POR   X1, X7

	// AX counts the bytes before the first backslash, and is 32 if there is none.
	PCMPEQB  X9, X0
	PCMPEQB  X9, X1
	PMOVMSKB X0, AX
	PMOVMSKB X1, CX
	SHLL     $16, CX
	ORQ      R10, AX
	ORQ      CX, AX
	BSFQ     AX, AX
	ADDQ     AX, BX
	ADDQ     AX, DX
	SHRL     $5, AX

	// Write the escaped character. With no backslash this is junk, which the next round overwrites.
	MOVBLZX 1(SI)(BX*1), CX
	MOVBLZX (R9)(CX*1), CX
	MOVB    CX, (DI)(DX*1)
	ORL     AX, CX
	JZ      done
	XORL    $1, AX
	ADDQ    AX, DX
	LEAQ    (BX)(AX*2), BX
	JMP     round

done:
	MOVQ     DX, written+48(FP)
	MOVQ     BX, read+56(FP)
	XORL     AX, AX
	MOVL     $const_maybeNotASCII, DX
	PMOVMSKB X7, CX
	TESTL    CX, CX
	CMOVLNE  DX, AX
	MOVB     AX, passed+64(FP)
	RET
