package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// The sizes of a page of keys.
const (
	DefaultKeys = 100
	MaxKeys     = 1000
)

// Key is a key that was made at run time, with the budget of its key id.
type Key struct {
	keys.Key
	State  keys.State `json:"state"`
	Budget *KeyBudget `json:"budget,omitzero"`
}

// KeyBudget is the budget that a key id has of its own.
type KeyBudget struct {
	Limit    events.Money `json:"limit_usd"`
	Reset    escrow.Reset `json:"limit_reset"`
	Timezone string       `json:"timezone,omitzero"`
	Set      keys.Act     `json:"set"`
}

func (b *KeyBudget) String() string {
	if b == nil {
		return ""
	}
	if b.Reset == escrow.Never {
		return b.Limit.USD() + " in all"
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", b.Limit.USD(), b.Reset, b.Timezone))
}

// MadeKey is a new key with its secret, which cannot be had again.
type MadeKey struct {
	Secret string `json:"secret"`
	Key
}

func (s *Service) showKey(key keys.Key) Key {
	return Key{Key: key, State: key.State(s.Now()), Budget: showBudget(s.Keyring.BudgetOf(key.Account()))}
}

func showBudget(b keys.Budget) *KeyBudget {
	if !b.Limits() {
		return nil
	}
	return &KeyBudget{Limit: b.Limit, Reset: b.Reset, Timezone: b.Timezone, Set: b.Set}
}

// NewKeyBudget is the budget that some parameters ask for. With no limit, it is none.
func NewKeyBudget(limit *events.Money, reset, timezone string) (escrow.KeyBudget, error) {
	if limit == nil && reset+timezone != "" {
		return escrow.KeyBudget{}, refuse(ErrInvalid, "limit_reset and timezone need a limit_usd")
	}
	if limit == nil {
		return escrow.KeyBudget{}, nil
	}
	return escrow.KeyBudget{Limit: *limit, Reset: cmp.Or(escrow.Reset(reset), escrow.Never), Timezone: timezone}, nil
}

// ParseExpiry reads a time, a date, or a span after now such as 90m or 7d.
func ParseExpiry(text string, now time.Time) (time.Time, error) {
	at, err := events.ParseTime(text)
	if err != nil {
		var ago time.Time
		ago, err = ParseTime(text, now)
		at = now.Add(now.Sub(ago))
	}
	if err != nil || at.IsZero() || strings.HasPrefix(text, "-") { // a zero time would mean never
		return time.Time{}, errors.New("an expiry is a time such as 2027-03-01T09:00:00Z, a date, or a span such as 90m or 30d")
	}
	return at, nil
}

// CreateKey makes a key. With a budget that Limits, it also gives that to the key's key id.
func (s *Service) CreateKey(ctx context.Context, actor Actor, key keys.Key, budget escrow.KeyBudget) (*MadeKey, error) {
	key.Role = cmp.Or(key.Role, keys.Agent)
	if key.Role != keys.Operator {
		key.Tenant = cmp.Or(key.Tenant, events.Default)
	}
	if err := key.Check(); err != nil {
		return nil, refuse(ErrInvalid, "%v", err)
	}
	if !key.Expires.IsZero() && key.Expires.Sub(s.Now()) < time.Millisecond {
		return nil, refuse(ErrInvalid, "the expiry has passed already")
	}
	if keys.HoldsSecret(key.Name + key.Tenant + key.KeyID + strings.Join(key.Models, "")) {
		return nil, refuse(ErrInvalid, "a name holds a secret, which must not be recorded")
	}
	if actor.Once.Key != "" {
		key.Request = xxhash.Sum64String(key.Tenant + "\x00" + actor.Once.Key)
		s.makingOnce.Lock()
		defer s.makingOnce.Unlock()
	}
	var err error
	if key.Created, err = s.beginKeyAction(ctx, actor); err != nil {
		return nil, err
	}
	if earlier, repeated := s.Keyring.MadeBy(key.Request); repeated {
		return nil, refuse(ErrConflict, "this request has made the key %s already, and a secret is shown only once; if it is lost, revoke that key and make another", earlier.ID)
	}
	var records []stream.Record
	if budget.Limits() {
		// It goes first, so that nobody knows the key without its budget.
		record, err := s.tellFoldOfBudget(ctx, key.Created, key.Account(), budget)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	key.Expires = key.Expires.UTC().Truncate(time.Millisecond)
	secret := key.Issue()
	if err := s.writeKeys(ctx, append(records, key.Record())...); err != nil {
		return nil, err
	}
	return &MadeKey{Secret: secret, Key: s.showKey(key)}, nil
}

// LimitKey gives a key id a budget of its own or, with one that does not limit, takes that away.
func (s *Service) LimitKey(ctx context.Context, actor Actor, account events.Account, budget escrow.KeyBudget) (*KeyBudget, error) {
	named := keys.Key{Role: keys.Agent, Tenant: cmp.Or(account.Tenant, events.Default), KeyID: account.KeyID}
	if err := named.Check(); err != nil {
		return nil, refuse(ErrInvalid, "%v", err)
	}
	if keys.HoldsSecret(named.Tenant + named.KeyID) {
		return nil, refuse(ErrInvalid, "give the key's key_id, and not its secret")
	}
	act, err := s.beginKeyAction(ctx, actor)
	if err != nil {
		return nil, err
	}
	if !budget.Limits() && !s.Keyring.BudgetOf(named.Account()).Limits() {
		return nil, refuse(ErrNotFound, "this tenant and key have no limit of their own; a budget of the policy is changed there")
	}
	record, err := s.tellFoldOfBudget(ctx, act, named.Account(), budget)
	if err != nil {
		return nil, err
	}
	return showBudget(keys.Budget{KeyBudget: budget, Set: act}), s.writeKeys(ctx, record)
}

// tellFoldOfBudget returns the record that is to tell the gateways.
func (s *Service) tellFoldOfBudget(ctx context.Context, act keys.Act, account events.Account, budget escrow.KeyBudget) (stream.Record, error) {
	if account.KeyID == "" {
		return stream.Record{}, refuse(ErrInvalid, "a limit needs a key_id; a whole tenant's is set in the policy")
	}
	if err := budget.Check(); err != nil {
		return stream.Record{}, refuse(ErrInvalid, "%v", err)
	}
	if !s.admin.Upgraded() {
		return stream.Record{}, refuse(ErrInvalid, "%v", admin.ErrNotUpgraded)
	}
	// The clock keeps a change above one that reached the fold and then failed to reach the keys topic.
	seq := max(s.Keyring.BudgetOf(account).Seq+1, time.Now().UnixMicro())
	change := escrow.KeyBudgetChange{Tenant: account.Tenant, KeyID: account.KeyID, Budget: budget, Seq: seq}
	home := change.Home(len(s.admin.Installation().Totals))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeWait)
	defer cancel()
	err := s.cluster.Publish(ctx, s.cluster.Topics.Totals, home, []stream.Record{change.Record()})
	return keys.Budget{KeyBudget: budget, Seq: seq, Set: act}.Record(account), err
}

// FindKey returns the key that has an id or a secret, in one tenant or, if that is empty, in any.
func (s *Service) FindKey(ctx context.Context, tenant, idOrSecret string) (*Key, error) {
	if err := s.Keyring.Sync(ctx); err != nil {
		return nil, err
	}
	key, found := s.Keyring.Find(idOrSecret)
	if !found || tenant != "" && key.Tenant != tenant {
		return nil, refuse(ErrNotFound, "no key has this id; `doomstop key list` shows them, and one from a file is revoked in its file")
	}
	return new(s.showKey(key)), nil
}

// RevokeKey ends the key that FindKey finds. Doing so again changes nothing.
func (s *Service) RevokeKey(ctx context.Context, actor Actor, tenant, idOrSecret string) (*Key, error) {
	act, err := s.beginKeyAction(ctx, actor)
	if err != nil {
		return nil, err
	}
	key, err := s.FindKey(ctx, tenant, idOrSecret)
	if err != nil || key.State == keys.Revoked {
		return key, err
	}
	key.Revoked = act
	key.State = keys.Revoked
	return key, s.writeKeys(ctx, key.Record())
}

// beginKeyAction checks who acts, and brings the keys up to date.
func (s *Service) beginKeyAction(ctx context.Context, actor Actor) (keys.Act, error) {
	if err := errors.Join(actor.check(), checkNames(actor.By)); err != nil {
		return keys.Act{}, err
	}
	act := keys.Act{Time: s.Now().UTC().Truncate(time.Millisecond), By: actor.By, Why: strings.ToValidUTF8(actor.Why, "\ufffd")}
	return act, s.Keyring.Sync(ctx)
}

// writeKeys returns once this process too knows of the records. A caller that hangs up must not
// leave the fold with a budget that no gateway knows.
func (s *Service) writeKeys(ctx context.Context, records ...stream.Record) error {
	writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeWait)
	defer cancel()
	if err := s.cluster.Publish(writing, s.cluster.Topics.Keys, 0, records); err != nil {
		return err
	}
	if err := s.Keyring.Sync(ctx); err != nil {
		s.log.Warn("the change to a key is recorded, but cannot be read back yet", "error", err)
	}
	return nil
}

// KeyFilter picks keys. An empty field picks all.
type KeyFilter struct {
	Tenant, KeyID string
	// Ended also picks those that have expired or been revoked.
	Ended bool
}

// KeyPage is a part of a list of keys, the newest first.
type KeyPage struct {
	Keys []Key `json:"keys"`
	// Total counts all that the filter picks, and Next is the cursor of the next page, if there is one.
	Total int64  `json:"total"`
	Next  string `json:"next,omitzero"`
}

func newestKeyFirst(a, b keys.Key) int {
	return cmp.Or(b.Created.Time.Compare(a.Created.Time), cmp.Compare(a.ID, b.ID))
}

// Keys returns a page of the keys that were made at run time.
func (s *Service) Keys(ctx context.Context, filter KeyFilter, limit int, cursor string) (page KeyPage, err error) {
	if limit < 0 || limit > MaxKeys {
		return page, refuse(ErrInvalid, "limit must be from 1 to %d", MaxKeys)
	}
	created, id, _ := strings.Cut(cursor, ".")
	millis, err := strconv.ParseInt(created, 10, 64)
	if err != nil && cursor != "" {
		return page, refuse(ErrInvalid, "the cursor must be the next of an earlier page")
	}
	if err := s.Keyring.Sync(ctx); err != nil {
		return page, err
	}
	last := keys.Key{ID: id, Created: keys.Act{Time: time.UnixMilli(millis)}}
	newest := shortlist[keys.Key]{limit: cmp.Or(limit, DefaultKeys), compare: newestKeyFirst}
	now := s.Now()
	for key := range s.Keyring.All() {
		if !filter.picks(&key, now) {
			continue
		}
		page.Total++
		if cursor == "" || newestKeyFirst(last, key) < 0 {
			newest.offer(key)
		}
	}
	for _, key := range newest.values {
		page.Keys = append(page.Keys, s.showKey(key))
		last = key
	}
	if newest.offered > int64(len(page.Keys)) {
		page.Next = fmt.Sprintf("%d.%s", last.Created.Time.UnixMilli(), last.ID)
	}
	return page, nil
}

func (f KeyFilter) picks(key *keys.Key, now time.Time) bool {
	named := (f.Tenant == "" || f.Tenant == key.Tenant) && (f.KeyID == "" || f.KeyID == key.KeyID)
	return named && (f.Ended || key.State(now) == keys.Active)
}
