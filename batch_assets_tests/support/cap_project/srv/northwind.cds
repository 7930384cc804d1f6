// The server makes the keys. Nothing keeps a legacyID unique, so a record that is sent twice shows.
@path: 'northwind'
service Northwind {
  aspect Versioned {
    @odata.etag modifiedAt : Timestamp @cds.on.insert: $now @cds.on.update: $now;
  }

  entity Customers : Versioned {
    key ID          : UUID;
        legacyID    : String(10);
        companyName : String(40) @mandatory;
        contactName : String(30);
        address     : String(60);
        city        : String(15);
        region      : String(15);
        postalCode  : String(10);
        country     : String(15) @mandatory;
        phone       : String(24);
  }

  @assert.unique.name: [name]
  entity Products : Versioned {
    key ID           : Integer @Core.Computed;
        legacyID     : Integer;
        name         : String(40) @mandatory;
        unitPrice    : Decimal(10, 2) @assert.range: [0, 10000];
        unitsInStock : Int16;
        discontinued : Boolean;
  }

  entity Orders : Versioned {
    key ID          : UUID;
        legacyID    : Integer;
        customer    : Association to Customers @assert.target;
        orderDate   : Date;
        shippedDate : Date;
        freight     : Decimal(10, 2) @assert.range: [0, 10000];
        shipName    : String(40);
        shipCity    : String(15);
        Items       : Composition of many OrderItems on Items.order = $self;
  }

  entity OrderItems {
    key ID        : UUID;
        order     : Association to Orders;
        product   : Association to Products @assert.target;
        unitPrice : Decimal(10, 2) @assert.range: [0, 10000];
        quantity  : Integer @mandatory @assert.range: [1, 1000];
        discount  : Decimal(3, 2) @assert.range: [0, 1];
  }

  // The client gives this key, and there is no ETag.
  entity Stocks {
    key plant    : String(20);
    key material : Integer;
        quantity : Decimal(13, 3);
  }

  // Children with keys of their own, on two levels, and all that is not a plain property.
  entity Contracts : Versioned {
    key ID       : UUID;
        legacyID : Integer;
        signedBy : String(20) @Core.Immutable;
        stock    : Association to Stocks;
        tags     : many String(5);
        contacts : many {
          name : String(10);
          born : Date;
        };
        terms    : Composition of one ContractTerms on terms.contract = $self;
        Lines    : Composition of many {
                     key line      : Integer;
                         text      : String(20);
                         Schedules : Composition of many {
                                       key day    : Date;
                                           amount : Decimal(8, 2) @assert.range: [0, 1000];
                                     };
                   };
        Notes    : Association to many ContractNotes on Notes.contract = $self;
  }

  entity ContractTerms {
    key contract : Association to Contracts;
        days     : Integer;
  }

  entity ContractNotes {
    key ID       : UUID;
        contract : Association to Contracts;
        text     : String(20);
  }

  @odata.draft.enabled
  entity Memos {
    key ID       : UUID;
        legacyID : Integer;
  }

  // It has drafts too, but also takes active entities.
  @odata.draft.enabled
  @odata.draft.bypass
  entity Quotes {
    key ID       : UUID;
        legacyID : Integer;
        freight  : Decimal(10, 2);
        Items    : Composition of many QuoteItems on Items.quote = $self;
  }

  @odata.draft.bypass
  entity QuoteItems {
    key ID       : UUID;
        quote    : Association to Quotes;
        quantity : Integer;
  }

  entity Samples {
    key ID         : UUID;
        legacyID   : String(100);
        aString    : String(20);
        aText      : LargeString;
        aBoolean   : Boolean;
        aByte      : UInt8;
        anSByte    : Integer @odata.Type: 'Edm.SByte';
        anInt16    : Int16;
        anInt32    : Int32;
        anInt64    : Int64;
        aDecimal   : Decimal(15, 4);
        anyDecimal : Decimal;
        aSingle    : Double @odata.Type: 'Edm.Single';
        aDouble    : Double;
        aDate      : Date;
        aTime      : Time;
        aDateTime  : DateTime;
        aTimestamp : Timestamp;
        aDuration  : String @odata.Type: 'Edm.Duration';
        aGuid      : UUID;
        aBinary    : Binary(100);
  }
}
